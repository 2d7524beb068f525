package forecast

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/brink-rl/brink/internal/kernel/matrix"
	"github.com/brink-rl/brink/internal/neural"
	"github.com/brink-rl/brink/pkg/api"
)

// The risks from which the verdict is High, and Raised. From doubtedRisk it is Raised
// too if twice the doubt would make it so, since Low says that the members agree.
const highRisk, raisedRisk, doubtedRisk = 0.5, 0.05, 0.01

// ExplainOptions say what an explanation holds.
type ExplainOptions struct {
	// Changes is how many top features get a change that halves the risk, where
	// there is one. Near a failure that search is most of the work.
	Changes int
	// Cause, if set, is the one that the direction, the top features, their changes
	// and the similar failures are for. The risk and the verdict stay those of any failure.
	Cause string
	// Depth is the number of steps beyond which a discrete model's failures give no direction. It defaults to the settings'.
	Depth int
	// RisksOnly leaves out the direction and the similar failures, which are most of the work.
	RisksOnly bool
	// NoSimilarFailures leaves out those alone.
	NoSimilarFailures bool
}

// Explain explains each state, using all cores. It leaves the graph's fields of an explanation empty.
func (f *Forecast) Explain(ctx context.Context, states States, options ExplainOptions) ([]api.Explanation, error) {
	cause := anyCause
	if options.Cause != "" {
		if cause = slices.Index(f.Description.Causes, options.Cause); cause < 0 {
			return nil, fmt.Errorf("the forecast has seen no failure with the cause %.40q; its causes are %q", options.Cause, f.Description.Causes)
		}
	}
	options.Depth = cmp.Or(options.Depth, f.schema.Settings().Depth)
	explanations := make([]api.Explanation, states.Len())
	err := f.inBlocks(ctx, states, func(w *workspace, first int, moments []moment) {
		if w.explainer == nil {
			w.explainer = &explainer{workspace: f.newWorkspace((*neural.Network[float32]).NewPass), halving: halving{workspace: w}}
		}
		w.explainer.explain(explanations[first:], moments, cause, options)
	})
	if err != nil {
		return nil, err
	}
	return explanations, nil
}

// An explainer is a workspace that also finds gradients. Its halving has another, so that tries leave the block alone.
type explainer struct {
	*workspace
	halving halving

	moves          []matrix.Cell // for each state, those of the inputs moved down, unmoved, and moved up
	sides          []sides       // by cause, state and feature
	moved, effects []float32
	ofHazards      []hazardWeight
	ofOutputs      matrix.Matrix[float32]
	top            []int
}

func (x *explainer) explain(explanations []api.Explanation, moments []moment, cause int, options ExplainOptions) {
	x.predict(moments, len(x.Description.Horizons))
	if options.RisksOnly {
		for i := range moments {
			x.judge(&explanations[i], i)
		}
		return
	}
	if x.table != nil {
		x.runNetworks(moments)
	}
	causes, features := x.Description.Causes, len(x.Description.Features)
	wanted := []int{cause}
	for c := 0; c < len(causes) && len(causes) > 1; c++ {
		wanted = append(wanted, c)
	}
	all := x.slopes(len(moments), wanted)
	slopes, slopesByCause := all[0], all[1:]
	var requests []request
	for i, m := range moments {
		e := &explanations[i]
		x.judge(e, i)
		e.TopFeatures = []api.Feature{}
		if !options.NoSimilarFailures {
			e.SimilarFailures = x.similarFailures(m.state, options.Cause)
		}
		if x.table != nil {
			if hops := int(x.Chain.Hops[x.found[i].row]); hops == noHops || hops > options.Depth {
				e.Reason = "no logged failure is within " + english.Plural(options.Depth, "step", "")
				continue
			}
		}
		if len(slopesByCause) > 0 {
			e.DirectionByCause = make(map[string][]float64, len(causes))
			for c, own := range slopesByCause {
				e.DirectionByCause[causes[c]], _ = normalise(own[i*features:][:features])
			}
		}
		if e.Direction, e.Steepness = normalise(slopes[i*features:][:features]); e.Direction == nil {
			e.Reason = "no small change of one feature lowers the risk"
			continue
		}
		x.top = topIndices(x.schema, e.Direction, x.top)
		e.TopFeatures, e.Groups = featuresAt(x.schema, m.state, e.Direction, x.top), weighGroups(x.schema, x.groups, e.Direction)
		// The forecast's changes say nothing of a risk that a rule has set.
		if r, ok := x.requestFor(e, m, cause, options.Changes); ok && x.found[i].rule == "" {
			requests = append(requests, r)
		}
	}
	x.halving.cause = cause
	x.halving.serve(requests)
}

// judge sets state i's risks, and what follows from them.
func (x *explainer) judge(e *api.Explanation, i int) {
	d, found := &x.Description, x.found[i]
	risk := x.risk(i, x.horizonBin)
	e.Forecast, e.Risk, e.Novelty, e.Familiar = d.ID, &risk, found.novelty, found.novelty <= 1
	e.RiskByHorizon = make([]api.HorizonRisk, len(d.Horizons))
	for b, horizon := range d.Horizons {
		e.RiskByHorizon[b] = api.HorizonRisk{Horizon: horizon, Risk: x.risk(i, b)}
	}
	e.RiskByCause = make(map[string]float64, len(d.Causes))
	for c, cause := range d.Causes {
		e.RiskByCause[cause] = 0
		if found.rule == "" {
			e.RiskByCause[cause] = min(x.risksOf(i)[x.horizonBin*len(d.Causes)+c], 1)
		}
	}
	switch {
	case found.rule != "":
		e.RiskByCause[found.rule] = 1
	case x.table == nil:
		e.Doubt = x.doubt(i)
	}
	if !e.Familiar && found.rule == "" {
		e.Warning = "the log holds nothing like this state, so its risk is a guess"
	}
	switch {
	case risk >= highRisk:
		e.Verdict = api.High
	case !e.Familiar:
		e.Verdict = api.Unfamiliar
	case risk >= raisedRisk, risk >= doubtedRisk && e.Doubt != nil && risk+2*(*e.Doubt) >= raisedRisk:
		e.Verdict = api.Raised
	default:
		e.Verdict = api.Low
	}
}

// doubt returns the standard deviation of the risks that the members would give alone.
func (x *explainer) doubt(i int) *float64 {
	causes := len(x.Description.Causes)
	var total, squares float64
	for _, odds := range x.odds {
		survival := 1.0
		for own := range slices.Chunk(odds.Row(i)[:(x.horizonBin+1)*causes], causes) {
			all := 1.0
			for _, e := range own {
				all += float64(e)
			}
			survival /= all
		}
		total, squares = total+survival, squares+survival*survival
	}
	members := float64(len(x.odds))
	doubt := math.Sqrt(max(squares/members-total*total/(members*members), 0))
	return &doubt
}

// requestFor asks for the changes of an explanation's top features, unless its risk is negligible or only says that it is unfamiliar.
func (x *explainer) requestFor(e *api.Explanation, m moment, cause, wanted int) (request, bool) {
	risk := *e.Risk
	if cause != anyCause {
		risk = e.RiskByCause[x.Description.Causes[cause]]
	}
	if wanted <= 0 || risk < negligible || !e.Familiar && *e.Risk <= unfamiliarRisk {
		return request{}, false
	}
	slope := func(feature int) float64 { return e.Direction[feature] * e.Steepness }
	return request{m, risk, wanted, e.TopFeatures, slices.Clone(x.top), slope}, true
}
