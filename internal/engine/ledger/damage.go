package ledger

import (
	"maps"
	"slices"

	"github.com/brink-rl/brink/pkg/api"
)

// MaxDamage is the number of signs of damage that are kept of each kind. A
// fault that a whole fleet has thus leaves room for one that a single worker has.
const MaxDamage = 20

// Damage returns the signs of damage, by kind and producer.
func (l *Ledger) Damage() []api.Damage {
	signs := []api.Damage{}
	for _, key := range slices.Sorted(maps.Keys(l.damage.values)) {
		signs = append(signs, l.damage.values[key])
	}
	return signs
}

// Note keeps a sign of damage, in place of the producer's earlier one of that kind.
// One without a message takes that back.
func (l *Ledger) Note(sign api.Damage) {
	key := damageKey(sign)
	old, known := l.damage.values[key]
	switch {
	case sign.Message == "" && known:
		l.damage.remove(key)
	case sign.Message != "" && old != sign && (known || l.damageOf(sign.Kind) < MaxDamage):
		l.damage.set(key, sign)
	}
}

func damageKey(sign api.Damage) string { return sign.Kind + " " + sign.Producer }

func (l *Ledger) damageOf(kind string) (count int) {
	for _, sign := range l.damage.values {
		if sign.Kind == kind {
			count++
		}
	}
	return count
}
