package resolve

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/profile"
)

// Source says what a decision rests on.
type Source string

// The sources, in the order in which they are tried.
const (
	Pinned    Source = "pinned"
	Measured  Source = "measured"
	Predicted Source = "model"
	Fallback  Source = "fallback"
)

// ShapeText is a shape that is printed only if it is asked for, which a caller in process never does.
type ShapeText struct{ fmt.Stringer }

// MarshalText returns the canonical text.
func (s ShapeText) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText keeps the text, which does not say what operator it is of.
func (s *ShapeText) UnmarshalText(text []byte) error {
	s.Stringer = bytes.NewBuffer(bytes.Clone(text))
	return nil
}

// Decision is the answer for one shape.
type Decision struct {
	Shape     ShapeText        `json:"shape"`
	Backend   string           `json:"backend"`
	Params    map[string]int64 `json:"params,omitempty"`
	Source    Source           `json:"source"`
	Ranking   []Choice         `json:"ranking"` // Backend comes first
	Confident bool             `json:"confident"`
	Cached    bool             `json:"cached"` // left for the server to set
	Profile   string           `json:"profile"`
	Model     string           `json:"model"` // the version; empty if there is no model
	Warnings  []string         `json:"warnings"`
	Explain   *Explanation     `json:"explain,omitempty"`
}

// Failure stands in a batch for a shape that has no decision.
type Failure struct {
	Shape string `json:"shape"` // as it was given, if it is not valid
	Error string `json:"error"`
}

// Choice is a backend with its measured or estimated time, which is 0 if unknown.
type Choice struct {
	Name       string           `json:"-"` // in full, such as gemm:mr=4, which the next two take apart
	Backend    string           `json:"backend"`
	Params     map[string]int64 `json:"params,omitempty"`
	TimeUS     float64          `json:"time_us,omitempty"`
	LowerBound bool             `json:"lower_bound,omitempty"` // timing was stopped early, so it takes at least this
}

func (d *Decision) warnAdded(b profile.Backend) {
	d.warnf("the model was trained before %s was added; run `convtune tune`", b.Name)
}

func (d *Decision) warnf(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

// maxConfigurations is how many of them a ranking holds. A search times many more.
const maxConfigurations = 16

// finish shortens the ranking, takes its names apart, and makes its first the decision.
func (d *Decision) finish() {
	configurations := 0
	d.Ranking = slices.DeleteFunc(d.Ranking, func(c Choice) bool {
		if !strings.Contains(c.Name, ":") {
			return false
		}
		configurations++
		return configurations > maxConfigurations
	})
	for i := range d.Ranking {
		c := &d.Ranking[i]
		c.Backend, c.Params = profile.SplitName(c.Name)
	}
	d.Backend, d.Params = d.Ranking[0].Backend, d.Ranking[0].Params
}

// Name returns that of the chosen backend or configuration.
func (d *Decision) Name() string { return d.Ranking[0].Name }
