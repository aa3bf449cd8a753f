package measure

import (
	"cmp"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// Summary is what a user should know at the end of a run.
type Summary struct {
	Profile  string           `json:"profile"`
	Settings profile.Settings `json:"settings"`
	Shapes   int              `json:"shapes"` // in the profile

	Measured int     `json:"measured"` // by this run
	Layers   int     `json:"layers"`   // of those, the ones that are not fuzzed
	Renewed  int     `json:"renewed"`
	Seconds  float64 `json:"seconds"`
	Overhead float64 `json:"overhead,omitempty"`

	Backends []Tally   `json:"backends"` // most wins first
	Problems []Problem `json:"problems,omitempty"`

	Model      string             `json:"model"`
	Leaves     int                `json:"leaves"`
	HeldOut    *model.HeldOut     `json:"held_out,omitempty"`
	NoiseFloor float64            `json:"noise_floor,omitempty"`
	Features   []model.Importance `json:"features,omitempty"`
	// DefaultLoss is the time of the run's layers under a library's own rule,
	// over their time with the winners.
	DefaultLoss float64 `json:"default_loss,omitempty"`
}

// Tally is how one backend has done in a profile.
type Tally struct {
	Backend string `json:"backend"`
	Timed   int    `json:"timed"`
	Wins    int    `json:"wins"`
}

// Problem stands for the shapes of a run on which one thing went wrong.
type Problem struct {
	Backend string         `json:"backend,omitempty"` // empty if the shapes were too large for all
	Status  profile.Status `json:"status"`
	Shapes  int            `json:"shapes"`
	Example conv.Shape     `json:"example"`
	Cause   string         `json:"cause"` // for the example
}

// Summarise describes a run, given its profile's samples and new model.
func Summarise(run Outcome, p profile.Profile, samples []profile.Sample, m *model.Model) Summary {
	info := m.Info()
	layers := filter(run.Samples, func(s profile.Sample) bool { return s.Count > 0 })
	return Summary{
		Profile: p.Name, Settings: p.Settings, Shapes: len(samples),
		Measured: len(run.Samples), Layers: len(layers), Renewed: run.Renewed,
		Seconds: run.Elapsed.Seconds(), Overhead: run.Overhead,
		Backends: tally(p.Backends, samples), Problems: run.Problems(),
		Model: m.Version(), Leaves: m.Leaves(), HeldOut: info.HeldOut, NoiseFloor: p.NoiseFloor,
		Features: info.Features, DefaultLoss: defaultLoss(layers),
	}
}

func tally(backends []profile.Backend, samples []profile.Sample) []Tally {
	tallies := make([]Tally, len(backends))
	for i, b := range backends {
		tallies[i].Backend = b.Name
		for _, s := range samples {
			if m, _ := s.Of(b.Name); m.TimeUS > 0 {
				tallies[i].Timed++
			}
			if best, _ := s.Best(); best.Backend == b.Name {
				tallies[i].Wins++
			}
		}
	}
	slices.SortStableFunc(tallies, func(a, b Tally) int { return cmp.Compare(b.Wins, a.Wins) })
	return tallies
}

// Problems groups the run's failures by backend and kind.
func (o Outcome) Problems() []Problem {
	var problems []Problem
	for _, s := range o.Samples {
		for _, m := range s.Measurements {
			if m.TimeUS > 0 || m.Status == profile.Unsupported {
				continue
			}
			if m.Status == profile.TooLarge {
				m.Backend = ""
			}
			i := slices.IndexFunc(problems, func(p Problem) bool { return p.Backend == m.Backend && p.Status == m.Status })
			if i < 0 {
				i, problems = len(problems), append(problems, Problem{m.Backend, m.Status, 0, s.Shape, m.Note})
			}
			problems[i].Shapes++
			if m.Status == profile.TooLarge {
				break
			}
		}
	}
	return problems
}

func defaultLoss(layers []profile.Sample) float64 {
	var byRule, byWinner float64
	for _, s := range layers {
		if regret, ok := regretOf(s.Default, s); ok {
			best, _ := s.Best()
			byWinner += best.TimeUS * float64(s.Count)
			byRule += best.TimeUS * float64(s.Count) * regret
		}
	}
	if byWinner == 0 {
		return 0
	}
	return byRule / byWinner
}
