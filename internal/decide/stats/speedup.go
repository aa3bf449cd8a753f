package stats

import (
	"cmp"
	"math"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/profile"
)

const (
	// Noticeable is the ratio of times from which a shape counts as faster or slower.
	Noticeable   = 1.1
	maxSlowdowns = 10
)

// Change is one shape's time by the default rule, and by another way of choosing.
type Change struct {
	Shape     conv.Shape     `json:"shape,omitzero"`
	Fields    profile.Fields `json:"fields,omitzero"` // in place of Shape, for another operator
	Network   string         `json:"network,omitempty"`
	Default   string         `json:"default"`
	DefaultUS float64        `json:"default_us"`
	Chosen    string         `json:"chosen"`
	TimeUS    float64        `json:"time_us"`
	// AtLeast says that the chosen backend was stopped early, so it may be slower still.
	AtLeast bool `json:"at_least,omitempty"`
}

// Key returns the shape, whatever its operator.
func (c Change) Key() profile.Shape { return profile.Join(c.Shape, c.Fields) }

// MarshalJSON writes the shape of any operator under "shape".
func (c Change) MarshalJSON() ([]byte, error) {
	type plain Change
	return text.MarshalWithShape(plain(c), c.Fields)
}

// UnmarshalJSON is the inverse of [Change.MarshalJSON].
func (c *Change) UnmarshalJSON(data []byte) error {
	type plain Change
	return text.UnmarshalWithShape(data, (*plain)(c))
}

// Slowdown returns the chosen backend's time over the default rule's.
func (c Change) Slowdown() float64 { return c.TimeUS / c.DefaultUS }

// Speedup sets a way of choosing against the default rule.
type Speedup struct {
	Shapes  int     `json:"shapes"`
	Geomean float64 `json:"geomean_speedup"` // 1 if there are no shapes
	Faster  int     `json:"faster"`          // by over 10%
	Slower  int     `json:"slower"`          // by over 10%
	Worst   float64 `json:"worst_slowdown"`  // 1 if no shape is slower at all
	// Slowdowns are the worst few of the slower shapes, the worst first.
	Slowdowns []Change `json:"slowdowns"`
}

// SpeedupOf sums up some changes.
func SpeedupOf(changes []Change) Speedup {
	s, sum := Speedup{Shapes: len(changes), Worst: 1, Slowdowns: []Change{}}, 0.0
	for _, c := range changes {
		sum, s.Worst = sum-math.Log(c.Slowdown()), max(s.Worst, c.Slowdown())
		if c.Slowdown() > Noticeable {
			s.Slowdowns = append(s.Slowdowns, c)
		} else if c.Slowdown() < 1/Noticeable {
			s.Faster++
		}
	}
	slices.SortStableFunc(s.Slowdowns, func(a, b Change) int { return cmp.Compare(b.Slowdown(), a.Slowdown()) })
	s.Geomean, s.Slower = math.Exp(sum/float64(max(s.Shapes, 1))), len(s.Slowdowns)
	s.Slowdowns = slices.Clone(s.Slowdowns[:min(s.Slower, maxSlowdowns)])
	return s
}
