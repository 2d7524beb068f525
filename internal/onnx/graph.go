package onnx

import (
	"fmt"
	"slices"
	"strconv"
)

// The fields of GraphProto, of NodeProto and of AttributeProto.
const (
	graphNode, graphName, graphInitializer, graphInput, graphOutput = 1, 2, 5, 11, 12

	nodeInput, nodeOutput, nodeOperator, nodeAttribute = 1, 2, 4, 5

	attributeName, attributeReal, attributeInt, attributeGraph, attributeInts, attributeType = 1, 2, 3, 6, 8, 20
)

// The values of AttributeProto.AttributeType.
const holdsReal, holdsInt, holdsGraph, holdsInts = 1, 2, 5, 7

// A Graph is built a node at a time, each after those that it takes values from.
// The package checks neither operators nor shapes: test a graph in a runtime.
type Graph struct {
	*scope
	name                   string
	parts                  message // the fields that Include added
	nodes, inputs, outputs []message
	initializers           []initializer
}

type initializer struct {
	name    Value
	encoded message
}

// A scope is what a graph shares with its subgraphs.
type scope struct {
	root      *Graph
	prefix    string           // of the names that are made up
	count     int              // of the names that were made up
	constants map[string]Value // by their encoding
	stored    []Value
	used      map[Value]bool
}

// An Argument of an operator is an attribute, or its next input: a Value, or a constant Tensor.
type Argument interface{ argument() }

// A Value names an input, a stored tensor or a node's result. The empty one leaves an optional input out.
type Value string

type attribute message

func (Value) argument()     {}
func (Tensor) argument()    {}
func (attribute) argument() {}

// Real is an attribute that holds a float.
func Real(name string, value float32) Argument {
	return attribute(message{}.text(attributeName, name).real(attributeReal, value).number(attributeType, holdsReal))
}

// Int is an attribute that holds an integer.
func Int(name string, value int) Argument {
	return attribute(message{}.text(attributeName, name).number(attributeInt, value).number(attributeType, holdsInt))
}

// Ints is an attribute that holds a list.
func Ints(name string, values ...int) Argument {
	m := message{}.text(attributeName, name)
	for _, value := range values {
		m = m.number(attributeInts, value)
	}
	return attribute(m.number(attributeType, holdsInts))
}

// Body is an attribute that holds a finished subgraph.
func Body(name string, g *Graph) Argument {
	return attribute(message{}.text(attributeName, name).bytes(attributeGraph, g.encode()).number(attributeType, holdsGraph))
}

// NewGraph returns an empty graph.
func NewGraph(name string) *Graph {
	g := &Graph{name: name}
	g.scope = &scope{root: g, constants: map[string]Value{}, used: map[Value]bool{}}
	return g
}

// NewPart returns an empty graph that another can Include. The names that it makes up start with a prefix.
func NewPart(prefix string) *Graph {
	g := NewGraph(prefix)
	g.prefix = prefix
	return g
}

// MarshalPart returns a GraphProto of the nodes and of the tensors that they use, in which a result has the given name.
func (g *Graph) MarshalPart(name, result Value) []byte {
	g.node("Identity", []Value{name}, []Argument{result})
	m := message{}.repeated(graphNode, g.nodes)
	for _, tensor := range g.initializers {
		if g.used[tensor.name] {
			m = m.bytes(graphInitializer, tensor.encoded)
		}
	}
	return m
}

// Include puts what MarshalPart returned before the graph's own nodes. It may use the graph's inputs.
func (g *Graph) Include(part []byte) { g.parts = append(g.parts, part...) }

// Subgraph returns an empty body for an If or a Loop of g. It may use the values that g has so far.
func (g *Graph) Subgraph() *Graph { return &Graph{scope: g.scope, name: string(g.fresh("body"))} }

func (s *scope) fresh(stem string) Value {
	s.count++
	return Value(s.prefix + stem + "_" + strconv.Itoa(s.count))
}

// A Port declares an input or an output. The length of an axis is an int, or a
// string that names a length which varies. A subgraph's ports need no name.
type Port struct {
	Name  string
	Type  Type
	Shape []any
}

// encode returns a ValueInfoProto, which holds a TypeProto, its Tensor, a TensorShapeProto and its Dimensions.
func (p Port) encode(name Value) message {
	var shape message
	for _, length := range p.Shape {
		if fixed, ok := length.(int); ok {
			shape = shape.bytes(1, message{}.number(1, fixed))
		} else {
			shape = shape.bytes(1, message{}.text(2, fmt.Sprint(length)))
		}
	}
	tensor := message{}.number(1, int(p.Type)).bytes(2, shape)
	return message{}.text(1, string(name)).bytes(2, message{}.bytes(1, tensor))
}

func (g *Graph) nameOf(p Port) Value {
	if g != g.root {
		return g.fresh("port")
	}
	return Value(p.Name)
}

// Input adds an input that must be fed.
func (g *Graph) Input(p Port) Value {
	name := g.nameOf(p)
	g.inputs = append(g.inputs, p.encode(name))
	return name
}

// Optional adds an input that has a default.
func (g *Graph) Optional(p Port, otherwise Tensor) Value {
	g.initializers = append(g.initializers, initializer{Value(p.Name), otherwise.encode(Value(p.Name))})
	return g.Input(p)
}

// Output adds an output.
func (g *Graph) Output(p Port, value Argument) {
	name := g.nameOf(p)
	g.node("Identity", []Value{name}, []Argument{value})
	g.outputs = append(g.outputs, p.encode(name))
}

// Store adds a tensor that Read gives back under its name.
func (g *Graph) Store(name string, t Tensor) Value {
	g.root.initializers = append(g.root.initializers, initializer{Value(name), t.encode(Value(name))})
	g.stored = append(g.stored, Value(name))
	return Value(name)
}

// keepStored gives a node to each stored tensor that has none, since runtimes warn of unused tensors.
func (g *Graph) keepStored() {
	for _, name := range g.stored {
		if !g.used[name] {
			g.Op("Identity", name)
		}
	}
}

// constant returns the value of a tensor. Equal tensors are written once.
func (g *Graph) constant(t Tensor) Value {
	key := string(t.encode(""))
	if _, known := g.constants[key]; !known {
		g.constants[key] = g.Store(string(g.fresh("constant")), t)
	}
	return g.constants[key]
}

// Op adds a node with one result.
func (g *Graph) Op(operator string, arguments ...Argument) Value {
	return g.Ops(operator, 1, arguments...)[0]
}

// Ops adds a node with so many results.
func (g *Graph) Ops(operator string, count int, arguments ...Argument) []Value {
	results := make([]Value, count)
	for i := range results {
		results[i] = g.fresh(operator)
	}
	g.node(operator, results, arguments)
	return results
}

func (g *Graph) node(operator string, results []Value, arguments []Argument) {
	var m message
	var attributes []message
	for _, argument := range arguments {
		if t, ok := argument.(Tensor); ok {
			argument = g.constant(t)
		}
		switch a := argument.(type) {
		case Value:
			m, g.used[a] = m.text(nodeInput, string(a)), true
		case attribute:
			attributes = append(attributes, message(a))
		}
	}
	for _, result := range results {
		m = m.text(nodeOutput, string(result))
	}
	g.nodes = append(g.nodes, m.text(nodeOperator, operator).repeated(nodeAttribute, attributes))
}

func (g *Graph) encode() message {
	m := slices.Concat(g.parts, message{}.repeated(graphNode, g.nodes).text(graphName, g.name))
	for _, tensor := range g.initializers {
		m = m.bytes(graphInitializer, tensor.encoded)
	}
	return m.repeated(graphInput, g.inputs).repeated(graphOutput, g.outputs)
}
