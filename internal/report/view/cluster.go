package view

import (
	"context"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
)

const (
	maxGroups = 8
	// Two groups whose mean directions have a larger cosine than this are one way to fail.
	alike = 0.7
	// A group has at least this share of the directions, so that a stray one founds none.
	leastShare = 0.02
	restarts   = 6
)

// cluster divides directions of length 1 into the most groups that all point
// different ways, by spherical k-means. It returns the indices of each group.
func cluster(ctx context.Context, directions [][]float64) [][]int {
	if len(directions) == 0 {
		return nil
	}
	random := rand.New(rand.NewPCG(1, 1))
	chosen := kMeans(directions, 1, random)
	for k := 2; k <= min(maxGroups, len(directions)) && ctx.Err() == nil; k++ {
		best := kMeans(directions, k, random)
		for range restarts - 1 {
			if p := kMeans(directions, k, random); p.fit > best.fit {
				best = p
			}
		}
		if best.distinct(len(directions)) {
			chosen = best
		}
	}
	return chosen.groups
}

type partition struct {
	centres [][]float64
	groups  [][]int
	fit     float64 // the sum of each direction's cosine with its centre
}

func (p partition) distinct(directions int) bool {
	for i, centre := range p.centres {
		if float64(len(p.groups[i])) < leastShare*float64(directions) {
			return false
		}
		if _, cosine := closest(p.centres[:i], centre); cosine > alike {
			return false
		}
	}
	return true
}

func kMeans(directions [][]float64, k int, random *rand.Rand) partition {
	p := partition{centres: seeds(directions, k, random)}
	for range 50 {
		before := p.fit
		p.groups, p.fit = make([][]int, k), 0
		for i, direction := range directions {
			c, cosine := closest(p.centres, direction)
			p.groups[c], p.fit = append(p.groups[c], i), p.fit+cosine
		}
		if p.fit == before {
			break
		}
		for c, group := range p.groups {
			clear(p.centres[c])
			for _, i := range group {
				floats.Add(p.centres[c], directions[i])
			}
			unit(p.centres[c])
		}
	}
	return p
}

// seeds draws k directions, each the likelier the further it is from those drawn before.
func seeds(directions [][]float64, k int, random *rand.Rand) [][]float64 {
	var centres [][]float64
	reach := make([]float64, len(directions))
	for range k {
		for i, direction := range directions {
			_, cosine := closest(centres, direction)
			reach[i] = max(1-cosine, 0)
		}
		floats.CumSum(reach, reach)
		i, _ := slices.BinarySearch(reach, random.Float64()*reach[len(reach)-1])
		centres = append(centres, slices.Clone(directions[i]))
	}
	return centres
}

func closest(centres [][]float64, direction []float64) (index int, cosine float64) {
	cosine = -1
	for c, centre := range centres {
		if dot := floats.Dot(centre, direction); dot > cosine {
			index, cosine = c, dot
		}
	}
	return index, cosine
}

// unit scales a vector to length 1, and returns false if it is zero.
func unit(v []float64) bool {
	length := floats.Norm(v, 2)
	for i := range v {
		if length > 0 {
			v[i] /= length
		}
	}
	return length > 0
}
