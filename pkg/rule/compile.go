package rule

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/expr-lang/expr/ast"
)

// The syntax tree becomes closures rather than a program for the library's own
// machine: a rule runs for every logged state, and must neither allocate nor loop.
type (
	number func(Row) float64
	text   func(Row) string
)

var unary = map[string]func(float64) float64{
	"abs": math.Abs, "sqrt": math.Sqrt, "exp": math.Exp, "log": math.Log, "tanh": math.Tanh,
	"sin": math.Sin, "cos": math.Cos, "tan": math.Tan, "asin": math.Asin, "acos": math.Acos, "atan": math.Atan,
	"floor": math.Floor, "ceil": math.Ceil, "round": math.Round,
}

var binary = map[string]func(a, b float64) float64{
	"min": math.Min, "max": math.Max, "hypot": math.Hypot, "atan2": math.Atan2,
}

var operators = map[string]func(a, b float64) float64{
	"+":   func(a, b float64) float64 { return a + b },
	"-":   func(a, b float64) float64 { return a - b },
	"*":   func(a, b float64) float64 { return a * b },
	"/":   func(a, b float64) float64 { return a / b },
	"%":   math.Mod,
	"**":  math.Pow,
	"^":   math.Pow,
	"<":   func(a, b float64) float64 { return truth(float32(a) < float32(b)) },
	"<=":  func(a, b float64) float64 { return truth(float32(a) <= float32(b)) },
	">":   func(a, b float64) float64 { return truth(float32(a) > float32(b)) },
	">=":  func(a, b float64) float64 { return truth(float32(a) >= float32(b)) },
	"==":  func(a, b float64) float64 { return truth(float32(a) == float32(b)) },
	"!=":  func(a, b float64) float64 { return truth(float32(a) < float32(b) || float32(a) > float32(b)) },
	"&&":  and,
	"and": and,
	"||":  or,
	"or":  or,
}

func and(a, b float64) float64 { return truth(isTrue(a) && isTrue(b)) }
func or(a, b float64) float64  { return truth(isTrue(a) || isTrue(b)) }
func isTrue(v float64) bool    { return v < 0 || v > 0 }

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

type compiler struct {
	names   Names
	uses    []string
	unknown []string
	nodes   int
	err     error // the first; closures made after it are never called
}

func (c *compiler) failf(format string, args ...any) number {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
	return nil
}

func (c *compiler) number(node ast.Node) number {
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
		condition, yes, no := c.number(n.Cond), c.number(n.Exp1), c.number(n.Exp2)
		return func(r Row) float64 {
			if isTrue(condition(r)) {
				return yes(r)
			}
			return no(r)
		}
	case *ast.StringNode:
		return c.failf("%q is text where a number is needed; for a name, write col(%[1]q)", n.Value)
	}
	return c.failf("only numbers, names, arithmetic, comparisons, logic and functions are allowed")
}

func constant(v float64) number { return func(Row) float64 { return v } }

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

func (c *compiler) variable(name string) number {
	if i := find(c.names.Numbers, name); i >= 0 {
		c.use(c.names.Numbers[i])
		return func(r Row) float64 { return r.Numbers[i] }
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

func (c *compiler) prefix(operator string, operand number) number {
	switch operator {
	case "-":
		return func(r Row) float64 { return -operand(r) }
	case "!", "not":
		return func(r Row) float64 { return truth(operand(r) == 0) }
	}
	return operand
}

func (c *compiler) infix(n *ast.BinaryNode) number {
	if equal := n.Operator == "=="; equal || n.Operator == "!=" {
		if a, b := c.text(n.Left), c.text(n.Right); a != nil && b != nil {
			return func(r Row) float64 { return truth((a(r) == b(r)) == equal) }
		}
	}
	operator, ok := operators[n.Operator]
	if !ok {
		return c.failf("the operator %q is not allowed", n.Operator)
	}
	return combine(operator, c.number(n.Left), c.number(n.Right))
}

func combine(f func(a, b float64) float64, a, b number) number {
	return func(r Row) float64 { return f(a(r), b(r)) }
}

func (c *compiler) call(name string, arguments []ast.Node) number {
	if f, ok := unary[name]; ok {
		if len(arguments) != 1 {
			return c.failf("%s takes one argument", name)
		}
		argument := c.number(arguments[0])
		return func(r Row) float64 { return f(argument(r)) }
	}
	f, ok := binary[name]
	switch {
	case !ok:
		return c.failf("there is no function %q. The functions are %v and %v",
			name, slices.Sorted(maps.Keys(unary)), slices.Sorted(maps.Keys(binary)))
	case len(arguments) < 2 || name == "atan2" && len(arguments) > 2:
		return c.failf("%s takes two arguments", name)
	}
	result := c.number(arguments[0])
	for _, argument := range arguments[1:] {
		result = combine(f, result, c.number(argument))
	}
	return result
}
