package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/brink-rl/brink/pkg/spec"
)

var (
	// namedRule matches NAME=RULE. No plain rule does, since none has a lone equals sign after a name.
	namedRule = regexp.MustCompile(`(?s)^\s*([\pL\pN_][\pL\pN_ .:/-]*?)\s*=([^=].*|)$`)
	// loneValue matches the rest of a comparison that was written with one equals sign.
	loneValue = regexp.MustCompile(`(?i)^([-+]?[\d.]+(e[-+]?\d+)?|true|false|"[^"]*"|'[^']*')\s*($|&&|\|\||and\b|or\b)|^[<>]`)
)

// parseCauses reads the values of a flag, each RULE or NAME=RULE. A plain rule has no name.
func parseCauses(flag string, values []string) (causes []spec.Cause, err error) {
	for _, value := range values {
		parts := namedRule.FindStringSubmatch(value)
		if parts == nil {
			if value != "" {
				causes = append(causes, spec.Cause{Rule: value})
			}
			continue
		}
		cause := spec.Cause{Name: parts[1], Rule: strings.TrimSpace(parts[2])}
		if cause.Rule == "" || loneValue.MatchString(cause.Rule) {
			return nil, fmt.Errorf("--%s %q: compare with ==, <= or >=. A single = names a cause, as in 'crash=reward <= -100'", flag, value)
		}
		causes = append(causes, cause)
	}
	return causes, nil
}

// parseRisky returns the plain rule and the named ones. Rules of one name are alternatives.
func parseRisky(values []string) (plain string, named []spec.Cause, err error) {
	causes, err := parseCauses("risky", values)
	either := func(a, b string) string {
		if a == "" {
			return b
		}
		return fmt.Sprintf("(%s) || (%s)", a, b)
	}
	for _, cause := range causes {
		switch i := slices.IndexFunc(named, func(c spec.Cause) bool { return c.Name == cause.Name }); {
		case cause.Name == "":
			plain = either(plain, cause.Rule)
		case i >= 0:
			named[i].Rule = either(named[i].Rule, cause.Rule)
		default:
			named = append(named, cause)
		}
	}
	return plain, named, err
}

// eachDefinition calls each with the two sides of every NAME=TEXT. An empty value defines nothing.
func eachDefinition(flag, example string, values []string, each func(name, text string)) error {
	for _, value := range values {
		if value == "" {
			continue
		}
		name, text, ok := strings.Cut(value, "=")
		if !ok {
			return fmt.Errorf("--%s %q has no name: write it as in '%s'", flag, value, example)
		}
		each(strings.TrimSpace(name), strings.TrimSpace(text))
	}
	return nil
}

func parseDerived(values []string) (features []spec.Derived, err error) {
	err = eachDefinition("derive", "speed=hypot(vx, vy)", values, func(name, expression string) {
		features = append(features, spec.Derived{Name: name, Expression: expression})
	})
	return features, err
}

func parseGroups(values []string) (groups []spec.Group, err error) {
	err = eachDefinition("group", "velocity=vx,vy", values, func(name, list string) {
		group := spec.Group{Name: name}
		for feature := range strings.SplitSeq(list, ",") {
			if feature = strings.TrimSpace(feature); feature != "" {
				group.Features = append(group.Features, feature)
			}
		}
		groups = append(groups, group)
	})
	return groups, err
}
