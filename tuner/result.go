package tuner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
)

// Result describes a profile after a run. As JSON, it is what
// `convtune tune --format json` prints.
type Result struct {
	Profile  string           `json:"profile"`
	Settings profile.Settings `json:"settings"`
	Shapes   int              `json:"shapes"` // in the profile
	// Example is one of those, as text.
	Example string `json:"-"`

	Measured int     `json:"measured"` // shapes, by this run
	Layers   int     `json:"layers"`   // of those, the ones that are not fuzzed
	Renewed  int     `json:"renewed"`  // of those, the stored ones that lacked a backend's time
	Seconds  float64 `json:"seconds"`  // of measuring
	// Unfinished counts the shapes that a shard has yet to measure.
	Unfinished int `json:"unfinished,omitempty"`
	// Overhead is the share of Seconds spent outside the backends' set-up and runs.
	Overhead float64 `json:"overhead,omitempty"`

	Backends []BackendWins `json:"backends"` // most wins first
	Problems []Problem     `json:"problems,omitempty"`

	// Model is the profile's new model, ready to decide or to be exported.
	Model        *model.Model   `json:"-"`
	ModelVersion string         `json:"model"`
	Leaves       int            `json:"leaves"`
	HeldOut      *model.HeldOut `json:"held_out,omitempty"`
	// NoiseFloor is the geomean regret of the winners when they are measured again.
	NoiseFloor float64            `json:"noise_floor,omitempty"`
	Features   []model.Importance `json:"features,omitempty"`
	// DefaultLoss is the time of the run's layers under the default rule, over
	// their time with the winners.
	DefaultLoss float64 `json:"default_loss,omitempty"`
	// Gains has an entry for each network among the run's layers.
	Gains []Gain `json:"gains,omitempty"`
	// Speedup sets the model against the default rule on held-out shapes, where there is one.
	Speedup *train.Speedup `json:"against_default,omitempty"`
}

// BackendWins counts the shapes of a profile on which one of its model's backends
// has a time, and on which it is the fastest of those.
type BackendWins struct {
	Backend string `json:"backend"`
	Timed   int    `json:"timed"`
	Wins    int    `json:"wins"`
}

// Problem stands for the shapes of a run on which one thing went wrong.
type Problem struct {
	Backend string         `json:"backend,omitempty"` // empty if the shapes were too large for all
	Status  profile.Status `json:"status"`
	Shapes  int            `json:"shapes"`
	Example conv.Shape     `json:"example,omitzero"`
	Fields  profile.Fields `json:"fields,omitzero"` // in place of Example, for another operator
	Cause   string         `json:"cause"`           // for the example
}

func (p Problem) warning() string {
	what := fmt.Sprintf("%s failed (%s) on", p.Backend, p.Status)
	if p.Status == profile.TooLarge {
		what = "skipped as too large to time:"
	}
	return fmt.Sprintf("%s %d of the shapes, such as %v: %s", what, p.Shapes, profile.Join(p.Example, p.Fields), p.Cause)
}

func newResult(p *snapshot.Profile, m *model.Model, added []profile.Sample) *Result {
	var layers []profile.Sample
	for _, s := range added {
		if s.Count > 0 {
			whole, _ := p.Measured.Get(s.Key()) // s may hold only some of the backends
			layers = append(layers, whole)
		}
	}
	samples, info := p.Samples(), m.Info()
	return &Result{
		Profile: p.Name, Settings: p.Settings, Shapes: p.Measured.Len(), Example: samples[len(samples)/2].Key().String(), Measured: len(added), Layers: len(layers),
		Backends: countWins(info.Backends, samples), Problems: problems(added),
		Model: m, ModelVersion: m.Version(), Leaves: m.Leaves(), HeldOut: info.HeldOut,
		NoiseFloor: p.NoiseFloor, Features: info.Features, DefaultLoss: defaultLoss(layers),
	}
}

func countWins(backends []profile.Backend, samples []profile.Sample) (counts []BackendWins) {
	names := profile.Profile{Backends: backends}.BackendNames()
	for _, name := range names {
		counts = append(counts, BackendWins{Backend: name})
	}
	for _, s := range samples {
		s.Measurements = slices.DeleteFunc(slices.Clone(s.Measurements), func(m profile.Measurement) bool { return !slices.Contains(names, m.Backend) })
		best, _ := s.Best()
		for _, m := range s.Measurements {
			count := &counts[slices.Index(names, m.Backend)]
			if m.TimeUS > 0 {
				count.Timed++
			}
			if m.Backend == best.Backend {
				count.Wins++
			}
		}
	}
	slices.SortStableFunc(counts, func(a, b BackendWins) int { return cmp.Compare(b.Wins, a.Wins) })
	return counts
}

// problems groups failures by backend and kind.
func problems(samples []profile.Sample) (found []Problem) {
	for _, s := range samples {
		counted := map[int]bool{}
		for _, m := range s.Measurements {
			if m.TimeUS > 0 || m.Status == profile.Unsupported {
				continue
			}
			backend, params := profile.SplitName(m.Backend)
			cause := m.Note
			if m.Status == profile.TooLarge {
				backend = ""
			} else if params != nil {
				cause = m.Backend + ": " + cause
			}
			i := slices.IndexFunc(found, func(p Problem) bool { return p.Backend == backend && p.Status == m.Status })
			if i < 0 {
				i, found = len(found), append(found, Problem{backend, m.Status, 0, s.Shape, s.Fields, cause})
			}
			if !counted[i] {
				counted[i] = true
				found[i].Shapes++
			}
		}
	}
	return found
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
