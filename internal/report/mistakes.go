package report

import (
	"cmp"
	"slices"

	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

const maxMistakes = 8

// mistakes are the costliest choices of the model or of the default rule.
type mistakes struct {
	Title     string
	Outcomes  []outcome
	CannotRun int
	Untimed   int // choices, which are neither right nor wrong
}

// outcome is a choice that was tried.
type outcome struct {
	train.Outcome
	AtLeast bool // its timing was stopped early
}

// outcomes returns those of the tree's own choices. It leaves out any that was never timed,
// for which [train.Score] takes the next in the ranking.
func outcomes(m *model.Model, samples []profile.Sample) (list []outcome) {
	measured := byShape(samples)
	for _, o := range train.Score(m, samples).Outcomes {
		if o.CannotRun || o.Chosen == m.SelectShape(o.Key()) {
			chosen, _ := measured[o.Key()].Of(o.Chosen)
			list = append(list, outcome{o, chosen.Status == profile.LowerBound})
		}
	}
	return list
}

func byShape(samples []profile.Sample) map[profile.Shape]profile.Sample {
	measured := map[profile.Shape]profile.Sample{}
	for _, s := range samples {
		measured[s.Key()] = s
	}
	return measured
}

// newMistakes judges the tree itself, on the shapes that are measured now.
func newMistakes(m *model.Model, samples []profile.Sample) (all []mistakes) {
	var missed []profile.Sample // scoring them all would take far longer
	var byDefault []outcome
	for _, s := range samples {
		best, ok := s.Best()
		if ok && m.SelectShape(s.Key()) != best.Backend {
			missed = append(missed, s)
		}
		if d, _ := s.Of(s.Default); stats.HasTime(d) && best.TimeUS > 0 {
			o := train.Outcome{Shape: s.Shape, Fields: s.Fields, Network: s.Network, Chosen: d.Backend, Best: best.Backend, TimeUS: d.TimeUS, BestUS: best.TimeUS}
			byDefault = append(byDefault, outcome{o, d.Status == profile.LowerBound})
		}
	}
	if wrong := outcomes(m, missed); len(samples) > 0 {
		failed := slices.DeleteFunc(slices.Clone(wrong), func(o outcome) bool { return !o.CannotRun })
		all = append(all, mistakes{"The tree", costliest(wrong), len(failed), len(missed) - len(wrong)})
	}
	if len(byDefault) > 0 {
		all = append(all, mistakes{Title: "The default rule", Outcomes: costliest(byDefault)})
	}
	return all
}

// costliest returns the outcomes that lose the most time.
func costliest(outcomes []outcome) []outcome {
	losses := slices.DeleteFunc(slices.Clone(outcomes), func(o outcome) bool { return o.TimeUS <= o.BestUS })
	slices.SortStableFunc(losses, func(a, b outcome) int { return cmp.Compare(b.TimeUS-b.BestUS, a.TimeUS-a.BestUS) })
	return losses[:min(len(losses), maxMistakes)]
}
