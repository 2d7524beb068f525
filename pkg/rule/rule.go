// Package rule evaluates users' expressions over named values: which episodes
// were fatal, which states are risky, and derived features.
//
// Every value is a number. Comparisons and logic give 1 or 0, and any number
// but 0 is true, so a flag works whether it was logged as true or as 1. Numbers
// are compared as float32, the precision of a log, so that a logged 0.1 equals
// 0.1. Text can only be compared with other text.
package rule

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
)

// MaxBytes is the length of the longest expression.
const MaxBytes = 4096

// Names lists what an expression may refer to. A name that is no identifier is
// written col("its name"). Letter case matters only where it tells names apart.
type Names struct {
	Numbers, Texts []string
}

// A Row holds a value for each of the Names, in their order.
type Row struct {
	Numbers []float64
	Texts   []string
}

// A Rule is a compiled expression. It is safe for concurrent use.
type Rule struct {
	term  *Term
	value number
	uses  []string
}

// Compile checks an expression and prepares it for rows with the given names.
func Compile(source string, names Names) (*Rule, error) {
	if len(source) > MaxBytes {
		return nil, fmt.Errorf("the expression is %d bytes long; the limit is %d", len(source), MaxBytes)
	}
	tree, err := parser.ParseWithConfig(source, conf.CreateNew())
	var syntax *file.Error
	if errors.As(err, &syntax) {
		return nil, fmt.Errorf("%q: %s at character %d", source, syntax.Message, syntax.Column+1)
	} else if err != nil {
		return nil, fmt.Errorf("%q: %w", source, err)
	}
	c := compiler{names: names}
	term := c.number(tree.Node)
	if c.err != nil {
		return nil, fmt.Errorf("%q: %w", source, c.err)
	}
	return &Rule{term: term, value: term.closure(), uses: c.uses}, nil
}

// Mentions returns the names that an expression refers to, before it is known
// what they are. It is of use only for an expression that will compile.
func Mentions(source string) []string {
	tree, err := parser.ParseWithConfig(source, conf.CreateNew())
	if err != nil {
		return nil
	}
	var c compiler
	c.number(tree.Node)
	return c.unknown
}

// Value returns the expression's value, which may be NaN or infinite.
func (r *Rule) Value(row Row) float64 { return r.value(row) }

// Matches reports whether the expression is true. NaN is not.
func (r *Rule) Matches(row Row) bool { return isTrue(r.value(row)) }

// Term returns the whole expression. The caller must not change it.
func (r *Rule) Term() *Term { return r.term }

// Uses returns the names that the expression refers to, as Names spells them.
func (r *Rule) Uses() []string { return slices.Clone(r.uses) }

// find returns the index of name, or of the only entry that differs from it in letter case alone, or -1.
func find(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	similar := func(other string) bool { return strings.EqualFold(other, name) }
	i := slices.IndexFunc(names, similar)
	if i >= 0 && slices.ContainsFunc(names[i+1:], similar) {
		return -1
	}
	return i
}
