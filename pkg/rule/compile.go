package rule

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/expr-lang/expr/ast"
)

var synonyms = map[string]string{"^": "**", "and": "&&", "or": "||"}

// A compiler checks a syntax tree and makes terms of it.
type compiler struct {
	names   Names
	uses    []string
	unknown []string
	nodes   int
	err     error // the first; terms made after it are never used
}

func (c *compiler) failf(format string, args ...any) *Term {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
	return nil
}

func (c *compiler) number(node ast.Node) *Term {
	// The parser shares the middle of `a < b < c`, so nested chains double at each level.
	if c.nodes++; c.nodes > 2*MaxBytes {
		return c.failf("the expression is too deeply nested")
	}
	if name, ok := nameOf(node); ok {
		return c.variable(name)
	}
	switch n := node.(type) {
	case *ast.IntegerNode:
		return constant(float64(n.Value))
	case *ast.FloatNode:
		return constant(n.Value)
	case *ast.BoolNode:
		return constant(truth(n.Value))
	case *ast.UnaryNode:
		return c.prefix(n.Operator, c.number(n.Node))
	case *ast.BinaryNode:
		return c.infix(n)
	case *ast.BuiltinNode:
		return c.call(n.Name, n.Arguments)
	case *ast.CallNode:
		name, _ := nameOf(n.Callee)
		return c.call(name, n.Arguments)
	case *ast.ConditionalNode:
		return apply(Choose, c.number(n.Cond), c.number(n.Exp1), c.number(n.Exp2))
	case *ast.StringNode:
		return c.failf("%q is text where a number is needed; for a name, write col(%[1]q)", n.Value)
	}
	return c.failf("only numbers, names, arithmetic, comparisons, logic and functions are allowed")
}

func constant(v float64) *Term { return &Term{Op: Constant, Value: v} }

func apply(op string, arguments ...*Term) *Term { return &Term{Op: op, Arguments: arguments} }

// nameOf returns the name that a node spells, such as x, state.speed, obs[3] or col("o:Age").
func nameOf(node ast.Node) (string, bool) {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return n.Value, true
	case *ast.MemberNode:
		base, ok := nameOf(n.Node)
		switch property := n.Property.(type) {
		case *ast.StringNode:
			return base + "." + property.Value, ok
		case *ast.IntegerNode:
			return fmt.Sprintf("%s[%d]", base, property.Value), ok
		}
	case *ast.CallNode:
		if callee, _ := nameOf(n.Callee); callee == "col" && len(n.Arguments) == 1 {
			if name, ok := n.Arguments[0].(*ast.StringNode); ok {
				return name.Value, true
			}
		}
	}
	return "", false
}

func (c *compiler) use(name string) {
	if !slices.Contains(c.uses, name) {
		c.uses = append(c.uses, name)
	}
}

func (c *compiler) variable(name string) *Term {
	if i := find(c.names.Numbers, name); i >= 0 {
		c.use(c.names.Numbers[i])
		return &Term{Op: Variable, Index: i}
	}
	switch {
	case name == "pi":
		return constant(math.Pi)
	case name == "True" || name == "False":
		return constant(truth(name == "True"))
	case find(c.names.Texts, name) >= 0:
		return c.failf(`%q holds text: compare it with == or != to text in quotes`, name)
	}
	c.unknown = append(c.unknown, name)
	const shown = 60
	known := slices.Concat(c.names.Numbers, c.names.Texts)
	if len(known) > shown {
		known = append(known[:shown], "...")
	}
	return c.failf("nothing is called %q. The names are %q", name, known)
}

// text returns nil where the node is no text.
func (c *compiler) text(node ast.Node) text {
	if literal, ok := node.(*ast.StringNode); ok {
		return func(Row) string { return literal.Value }
	}
	name, ok := nameOf(node)
	i := find(c.names.Texts, name)
	if !ok || i < 0 {
		return nil
	}
	c.use(c.names.Texts[i])
	return func(r Row) string { return r.Texts[i] }
}

func (c *compiler) prefix(operator string, operand *Term) *Term {
	switch operator {
	case "-":
		return apply(Negate, operand)
	case "!", "not":
		return apply(Not, operand)
	}
	return operand
}

func (c *compiler) infix(n *ast.BinaryNode) *Term {
	if equal := n.Operator == "=="; equal || n.Operator == "!=" {
		if a, b := c.text(n.Left), c.text(n.Right); a != nil && b != nil {
			return &Term{Op: CompareTexts, ofTexts: func(r Row) float64 { return truth((a(r) == b(r)) == equal) }}
		}
	}
	operator := cmp.Or(synonyms[n.Operator], n.Operator)
	if _, ok := operators[operator]; !ok {
		return c.failf("the operator %q is not allowed", n.Operator)
	}
	return apply(operator, c.number(n.Left), c.number(n.Right))
}

func (c *compiler) call(name string, arguments []ast.Node) *Term {
	if _, ok := unary[name]; ok {
		if len(arguments) != 1 {
			return c.failf("%s takes one argument", name)
		}
		return apply(name, c.number(arguments[0]))
	}
	_, ok := binary[name]
	switch {
	case !ok:
		return c.failf("there is no function %q. The functions are %v and %v",
			name, slices.Sorted(maps.Keys(unary)), slices.Sorted(maps.Keys(binary)))
	case len(arguments) < 2 || name == "atan2" && len(arguments) > 2:
		return c.failf("%s takes two arguments", name)
	}
	result := c.number(arguments[0])
	for _, argument := range arguments[1:] {
		result = apply(name, result, c.number(argument))
	}
	return result
}
