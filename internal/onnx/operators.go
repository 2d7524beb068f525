package onnx

// These add the operators that graphs use most, and those whose arguments are awkward to spell.

// Add adds with broadcasting.
func (g *Graph) Add(a, b Argument) Value { return g.Op("Add", a, b) }

// Sub subtracts with broadcasting.
func (g *Graph) Sub(a, b Argument) Value { return g.Op("Sub", a, b) }

// Mul multiplies with broadcasting.
func (g *Graph) Mul(a, b Argument) Value { return g.Op("Mul", a, b) }

// Div divides with broadcasting.
func (g *Graph) Div(a, b Argument) Value { return g.Op("Div", a, b) }

// Where chooses between two values, element by element.
func (g *Graph) Where(condition, yes, no Argument) Value { return g.Op("Where", condition, yes, no) }

// Cast converts the elements.
func (g *Graph) Cast(x Argument, to Type) Value { return g.Op("Cast", x, Int("to", int(to))) }

// Clip holds Float elements from low to high.
func (g *Graph) Clip(x Argument, low, high float32) Value {
	return g.Op("Clip", x, Scalar(low), Scalar(high))
}

// Gather replaces an axis by the axes of the indices into it.
func (g *Graph) Gather(x Argument, axis int, indices Argument) Value {
	return g.Op("Gather", x, indices, Int("axis", axis))
}

// Pick takes one index of an axis, and drops the axis.
func (g *Graph) Pick(x Argument, axis, index int) Value {
	return g.Gather(x, axis, Scalar(int64(index)))
}

// Reshape gives x a shape, in which 0 keeps the length of that axis.
func (g *Graph) Reshape(x Argument, shape ...int) Value { return g.Op("Reshape", x, Indices(shape)) }

// Unsqueeze inserts axes of length 1, at the given places in the result.
func (g *Graph) Unsqueeze(x Argument, axes ...int) Value { return g.Op("Unsqueeze", x, Indices(axes)) }

// Concat joins values along an axis.
func (g *Graph) Concat(axis int, values ...Value) Value {
	if len(values) == 1 {
		return values[0]
	}
	arguments := []Argument{Int("axis", axis)}
	for _, value := range values {
		arguments = append(arguments, value)
	}
	return g.Op("Concat", arguments...)
}

// Reduce applies a reduction, such as "Sum", "Max" or "L2", along an axis, and drops the axis.
func (g *Graph) Reduce(reduction string, x Argument, axis int) Value {
	return g.reduce(reduction, x, axis, 0)
}

// ReduceKeeping is Reduce that leaves the axis with length 1.
func (g *Graph) ReduceKeeping(reduction string, x Argument, axis int) Value {
	return g.reduce(reduction, x, axis, 1)
}

func (g *Graph) reduce(reduction string, x Argument, axis, keep int) Value {
	if reduction == "Sum" { // the only one whose axes are an input in this operator set
		return g.Op("ReduceSum", x, Indices([]int{axis}), Int("keepdims", keep))
	}
	return g.Op("Reduce"+reduction, x, Ints("axes", axis), Int("keepdims", keep))
}

// ArgMin returns the first index of the least element along an axis, and drops the axis.
func (g *Graph) ArgMin(x Argument, axis int) Value {
	return g.Op("ArgMin", x, Int("axis", axis), Int("keepdims", 0))
}

// When computes values only where a Bool scalar is true. Otherwise each has no rows.
// Runtimes evaluate a whole graph whichever outputs are asked for, so this is how
// an output is made optional. Every axis of a port but the first must be fixed.
func (g *Graph) When(condition Value, ports []Port, compute func(*Graph) []Value) []Value {
	then, otherwise := g.Subgraph(), g.Subgraph()
	for i, value := range compute(then) {
		none := Tensor{kind: ports[i].Type, shape: []int{0}}
		for _, length := range ports[i].Shape[1:] {
			none.shape = append(none.shape, length.(int))
		}
		then.Output(ports[i], value)
		otherwise.Output(ports[i], none)
	}
	return g.Ops("If", len(ports), condition, Body("then_branch", then), Body("else_branch", otherwise))
}

// Map computes a scalar for each index of a vector of Int64, one at a time, and returns them as a vector.
func (g *Graph) Map(indices Value, result Type, compute func(body *Graph, index Value) Value) Value {
	body := g.Subgraph()
	turn, goOn := body.Input(Port{Type: Int64}), body.Input(Port{Type: Bool})
	body.Output(Port{Type: Bool}, goOn)
	body.Output(Port{Type: result}, compute(body, body.Gather(indices, 0, turn)))
	return g.Op("Loop", g.Op("Size", indices), Scalar(true), Body("body", body))
}
