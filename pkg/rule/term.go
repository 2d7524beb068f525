package rule

import "math"

// A Term is a part of a checked expression, for callers that translate it.
type Term struct {
	// Op is one of the constants below, a function's name, or an infix operator in one
	// spelling: "**" for a power, and "&&" and "||" for logic. An operator has two
	// arguments, and so do min, max, hypot and atan2.
	Op        string
	Arguments []*Term
	Value     float64 // of a Constant
	Index     int     // of a Variable, among Names.Numbers

	ofTexts number
}

// The terms that are neither functions nor infix operators.
const (
	Constant     = "constant"
	Variable     = "variable"
	Negate       = "negate"
	Not          = "not"
	Choose       = "choose" // the second argument where the first is true, or else the third
	CompareTexts = "texts"  // it needs Names.Texts, unless it compares two literals
)

// Terms become closures rather than a program for the library's own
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
	"+":  func(a, b float64) float64 { return a + b },
	"-":  func(a, b float64) float64 { return a - b },
	"*":  func(a, b float64) float64 { return a * b },
	"/":  func(a, b float64) float64 { return a / b },
	"%":  math.Mod,
	"**": math.Pow,
	"<":  func(a, b float64) float64 { return truth(float32(a) < float32(b)) },
	"<=": func(a, b float64) float64 { return truth(float32(a) <= float32(b)) },
	">":  func(a, b float64) float64 { return truth(float32(a) > float32(b)) },
	">=": func(a, b float64) float64 { return truth(float32(a) >= float32(b)) },
	"==": func(a, b float64) float64 { return truth(float32(a) == float32(b)) },
	"!=": func(a, b float64) float64 { return truth(float32(a) < float32(b) || float32(a) > float32(b)) },
	"&&": and,
	"||": or,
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

// Evaluate returns the term's value for one row. It is slower than Rule.Value.
func (t *Term) Evaluate(row Row) float64 { return t.closure()(row) }

func (t *Term) closure() number {
	var arguments [3]number
	for i, argument := range t.Arguments {
		arguments[i] = argument.closure()
	}
	a, b, c := arguments[0], arguments[1], arguments[2]
	switch t.Op {
	case Constant:
		return func(Row) float64 { return t.Value }
	case Variable:
		return func(r Row) float64 { return r.Numbers[t.Index] }
	case Negate:
		return func(r Row) float64 { return -a(r) }
	case Not:
		return func(r Row) float64 { return truth(a(r) == 0) }
	case CompareTexts:
		return t.ofTexts
	case Choose:
		return func(r Row) float64 {
			if isTrue(a(r)) {
				return b(r)
			}
			return c(r)
		}
	}
	if f, ok := unary[t.Op]; ok {
		return func(r Row) float64 { return f(a(r)) }
	}
	f, ok := binary[t.Op]
	if !ok {
		f = operators[t.Op]
	}
	return func(r Row) float64 { return f(a(r), b(r)) }
}
