package forecast

import (
	"math"

	"github.com/brink-rl/brink/internal/onnx"
	"github.com/brink-rl/brink/pkg/rule"
	"github.com/brink-rl/brink/pkg/spec"
)

// writeRules follows Schema.Extend and Schema.FailureOf. It returns the states with
// their derived features, and for each risky rule whether each state matches it.
func writeRules(g *onnx.Graph, schema *spec.Schema, state onnx.Value) (features onnx.Value, matches []onnx.Value) {
	settings := schema.Settings()
	t := &translator{Graph: g, state: state, logged: len(settings.Features)}
	columns := []onnx.Value{state}
	for i := range settings.Derived {
		value := t.Cast(t.forEachState(schema.DerivedTerm(i), t.number), onnx.Float)
		t.derived, columns = append(t.derived, value), append(columns, t.Unsqueeze(value, 1))
	}
	for i := range settings.RiskyRules() {
		matches = append(matches, t.forEachState(schema.RiskyTerm(i), t.condition))
	}
	return g.Concat(1, columns...), matches
}

// A translator turns terms into nodes. Like package rule, it computes with Doubles and compares Floats.
type translator struct {
	*onnx.Graph
	state   onnx.Value
	logged  int
	derived []onnx.Value // (n) each, so far
}

// forEachState translates a term, and repeats its value if no feature enters it.
func (t *translator) forEachState(term *rule.Term, translate func(*rule.Term) onnx.Argument) onnx.Value {
	if t.varies(term) {
		return t.Op("Identity", translate(term))
	}
	return t.Op("Expand", translate(term), t.Op("Shape", t.state, onnx.Int("end", 1)))
}

func (t *translator) varies(term *rule.Term) bool {
	for _, argument := range term.Arguments {
		if t.varies(argument) {
			return true
		}
	}
	return term.Op == rule.Variable && term.Index < t.logged+len(t.derived)
}

// The ONNX operators that equal one of a rule's.
var (
	arithmetic = map[string]string{
		"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "**": "Pow", rule.Negate: "Neg",
		"abs": "Abs", "sqrt": "Sqrt", "exp": "Exp", "log": "Log", "tanh": "Tanh", "sin": "Sin",
	}
	comparisons = map[string]string{"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual", "==": "Equal"}
	connectives = map[string]string{"&&": "And", "||": "Or"}
)

// condition returns whether a term is true, as a Bool.
func (t *translator) condition(term *rule.Term) onnx.Argument {
	narrow := func(i int) onnx.Value { return t.Cast(t.number(term.Arguments[i]), onnx.Float) }
	switch {
	case comparisons[term.Op] != "":
		return t.Op(comparisons[term.Op], narrow(0), narrow(1))
	case connectives[term.Op] != "":
		return t.Op(connectives[term.Op], t.condition(term.Arguments[0]), t.condition(term.Arguments[1]))
	case term.Op == "!=": // which is false for a NaN
		a, b := narrow(0), narrow(1)
		return t.Op("Or", t.Op("Less", a, b), t.Op("Greater", a, b))
	case term.Op == rule.Not:
		return t.Op("Equal", t.number(term.Arguments[0]), double(0))
	}
	return t.Op("Greater", t.Op("Abs", t.number(term)), double(0))
}

// number returns a term's value, as a Double.
func (t *translator) number(term *rule.Term) onnx.Argument {
	switch {
	case term.Op == rule.Constant || term.Op == rule.CompareTexts:
		return double(term.Evaluate(rule.Row{}))
	case term.Op == rule.Variable:
		return t.variable(term.Index)
	case term.Op == rule.Choose:
		return t.Where(t.condition(term.Arguments[0]), t.number(term.Arguments[1]), t.number(term.Arguments[2]))
	case comparisons[term.Op] != "" || connectives[term.Op] != "" || term.Op == "!=" || term.Op == rule.Not:
		return t.Cast(t.condition(term), onnx.Double)
	}
	arguments := make([]onnx.Argument, len(term.Arguments))
	for i, argument := range term.Arguments {
		arguments[i] = t.number(argument)
	}
	if operator, ok := arithmetic[term.Op]; ok {
		return t.Op(operator, arguments...)
	}
	return t.function(term.Op, arguments[0], arguments[len(arguments)-1])
}

func (t *translator) variable(index int) onnx.Argument {
	switch {
	case index < t.logged:
		return t.Cast(t.Pick(t.state, 1, index), onnx.Double)
	case index < t.logged+len(t.derived):
		return t.Cast(t.derived[index-t.logged], onnx.Double)
	}
	return double(math.NaN()) // a column, of which a state alone says nothing
}

// function builds what ONNX lacks, defines otherwise, or widely offers for Floats alone.
func (t *translator) function(name string, a, b onnx.Argument) onnx.Value {
	switch name {
	case "%":
		return t.Op("Mod", a, b, onnx.Int("fmod", 1))
	case "min":
		return t.Where(t.Op("Or", t.Op("Less", a, b), t.isNaN(a)), a, b)
	case "max":
		return t.Where(t.Op("Or", t.Op("Greater", a, b), t.isNaN(a)), a, b)
	case "hypot":
		return t.Op("Sqrt", t.Add(t.Mul(a, a), t.Mul(b, b)))
	case "floor":
		return t.Sub(t.whole(a), t.Cast(t.Op("Less", t.fraction(a), double(0)), onnx.Double))
	case "ceil":
		return t.Add(t.whole(a), t.Cast(t.Op("Greater", t.fraction(a), double(0)), onnx.Double))
	case "round": // a half goes away from zero
		return t.Add(t.whole(a), t.whole(t.Mul(t.fraction(a), double(2))))
	case "cos":
		return t.cos(a)
	case "tan":
		return t.Div(t.Op("Sin", a), t.cos(a))
	case "asin":
		return t.atan2(a, t.otherLeg(a))
	case "acos":
		return t.atan2(t.otherLeg(a), a)
	case "atan":
		return t.atan2(a, double(1))
	case "atan2":
		return t.atan2(a, b)
	}
	panic("forecast: package rule has the function " + name + ", which a file cannot hold")
}

func (t *translator) isNaN(x onnx.Argument) onnx.Value { return t.Op("Not", t.Op("Equal", x, x)) }

func (t *translator) orElse(x onnx.Value, otherwise onnx.Argument) onnx.Value {
	return t.Where(t.isNaN(x), otherwise, x)
}

// fraction has the sign of x, and is 0 for an infinity.
func (t *translator) fraction(x onnx.Argument) onnx.Value {
	return t.orElse(t.Op("Mod", x, double(1), onnx.Int("fmod", 1)), double(0))
}

func (t *translator) whole(x onnx.Argument) onnx.Value { return t.Sub(x, t.fraction(x)) }

func (t *translator) cos(x onnx.Argument) onnx.Value {
	sine := t.Op("Sin", t.Mul(x, double(0.5)))
	return t.Sub(double(1), t.Mul(t.Mul(sine, sine), double(2)))
}

// otherLeg returns the root of 1-x*x.
func (t *translator) otherLeg(x onnx.Argument) onnx.Value {
	return t.Op("Sqrt", t.Mul(t.Sub(double(1), x), t.Add(double(1), x)))
}

// atan2 starts from the angle as a Float. One step of Newton's method makes it as exact as a Double.
func (t *translator) atan2(y, x onnx.Argument) onnx.Value {
	isNegative := func(v onnx.Argument) onnx.Value { // which -0 is
		return t.Op("Less", t.Add(v, t.Op("Reciprocal", v)), double(0))
	}
	ratio := t.orElse(t.Div(y, x), t.Mul(t.Op("Sign", y), t.Op("Sign", x))) // of two zeros, or two infinities
	angle := t.Cast(t.Op("Atan", t.Cast(ratio, onnx.Float)), onnx.Double)
	halfTurn := t.Where(isNegative(y), double(-math.Pi), double(math.Pi))
	angle = t.Add(angle, t.Where(isNegative(x), halfTurn, double(0)))

	sine, cosine := t.Op("Sin", angle), t.cos(angle)
	finite := func(v onnx.Argument) onnx.Value { return t.Op("Clip", v, double(-1e300), double(1e300)) }
	up, along := finite(y), finite(x)
	step := t.Div(t.Sub(t.Mul(up, cosine), t.Mul(along, sine)), t.Add(t.Mul(along, cosine), t.Mul(up, sine)))
	angle = t.Add(angle, t.orElse(step, double(0)))
	return t.Where(t.Op("Or", t.isNaN(x), t.isNaN(y)), double(math.NaN()), angle)
}
