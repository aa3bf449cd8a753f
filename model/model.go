// Package model decides which backend should run a shape. A model is a decision
// tree whose leaves rank the backends, and a cost model that estimates their times.
//
// A Model never changes, so goroutines may share it; callers must not modify
// what its methods return. A convolution must be valid: one that [conv.Shape.Normalize]
// accepts. Any other shape is checked, and an invalid one has no backend.
package model

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/features"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/profile"
)

// Model is a validated [Spec], ready to decide.
type Model struct {
	spec     Spec
	content  []byte // the file without its header; it may have fields that spec lacks
	version  string
	rankings [][]int // by node: the leaf's ranking as indices into spec.Backends

	op        operator.Operator
	branches  []branch
	supports  []support // by backend
	estimator estimator
}

// Spec is the content of a model.
type Spec struct {
	Info
	// Nodes is the tree. The root comes first, and children follow their parent.
	Nodes []Node `json:"nodes"`
	// Measured is the region that the training shapes cover.
	Measured []Range `json:"measured,omitempty"`
	// Work lists the quantities that the segments of Costs are linear in.
	Work []features.Feature `json:"work,omitempty"`
	// Costs is empty, or has an entry for each of Backends.
	Costs []Cost `json:"costs,omitempty"`
}

// Info says where a model comes from and how good it is.
type Info struct {
	Machine  profile.Machine   `json:"machine"`
	Settings profile.Settings  `json:"settings"`
	Backends []profile.Backend `json:"backends"` // sorted by name
	// Operator declares the one that the settings name. It is nil for convolution.
	Operator *profile.Operator `json:"operator,omitempty"`
	Learner  string            `json:"learner,omitempty"` // "regret tree", "CART" or "CART, raw fields"
	Shapes   int               `json:"shapes"`            // measured shapes that it was trained on
	// MaxLeaves is the limit that it was trained under.
	MaxLeaves int `json:"max_leaves,omitempty"`
	// MaxBackends is the limit that Backends were chosen under, if one was given.
	MaxBackends int `json:"max_backends,omitempty"`
	// Omitted names the backends that were known in training, but have no configuration in Backends.
	Omitted []string `json:"omitted,omitempty"`
	// HeldOut is nil if there were too few shapes to hold some out.
	HeldOut *HeldOut `json:"held_out,omitempty"`
	// Features are the tree's most useful cross features, best first.
	Features []Importance `json:"features,omitempty"`
}

// HeldOut is how the same learner did, before the final fit, on shapes that
// neither training nor the choice of learner saw.
type HeldOut struct {
	Shapes        int     `json:"shapes"`
	Regret        float64 `json:"regret"` // geomean
	TotalRegret   float64 `json:"total_regret"`
	Accuracy      float64 `json:"accuracy"`             // share of exact winners
	CannotRun     int     `json:"cannot_run,omitempty"` // shapes on which its choice refused or failed
	Single        string  `json:"single"`               // the best single backend
	SingleRegret  float64 `json:"single_regret"`
	DefaultRegret float64 `json:"default_regret,omitempty"` // of the default rule, where recorded
}

// Importance is a feature's share of the regret that the tree saves.
type Importance struct {
	Feature features.Feature `json:"feature"`
	Share   float64          `json:"share"`
}

// Node is a leaf if it has a Ranking, and otherwise a branch.
type Node struct {
	// If is a branch's test. In a leaf, if it is set, it holds for the shapes that
	// are not far larger than the measured ones nearby.
	If   Test `json:"if,omitzero"`
	Then int  `json:"then,omitempty"` // index of the node for shapes that pass
	Else int  `json:"else,omitempty"`

	Ranking []string `json:"ranking,omitempty"` // every backend, best first
	Shapes  int      `json:"shapes,omitempty"`  // measured shapes that reach the leaf
	Regret  float64  `json:"regret,omitempty"`  // expected of the leaf's choice
}

// IsLeaf reports whether the node ranks backends.
func (n *Node) IsLeaf() bool { return len(n.Ranking) > 0 }

// Range is an interval of a feature, ends included.
type Range struct {
	Feature features.Feature `json:"feature"`
	Min     float64          `json:"min"`
	Max     float64          `json:"max"`
}

// Test holds for shapes whose Feature is at most Threshold.
type Test struct {
	Feature   features.Feature
	Threshold float64
}

// Holds reports whether a shape with these terms passes.
func (t *Test) Holds(v *features.Values) bool { return t.Feature.Value(v) <= t.Threshold }

// String returns text such as "cin*taps/cout <= 4.5".
func (t Test) String() string {
	return t.Feature.String() + " <= " + strconv.FormatFloat(t.Threshold, 'g', -1, 64)
}

// MarshalText returns the same text as [Test.String].
func (t Test) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads what [Test.String] writes.
func (t *Test) UnmarshalText(text []byte) error {
	feature, number, _ := strings.Cut(string(text), " <= ")
	threshold, err := strconv.ParseFloat(number, 64)
	if err != nil || math.IsNaN(threshold) || math.IsInf(threshold, 0) {
		return fmt.Errorf("test %.60q is not FEATURE <= NUMBER", text)
	}
	t.Threshold = threshold
	return t.Feature.UnmarshalText([]byte(feature))
}

// Version returns a short hash of the model's content.
func (m *Model) Version() string { return m.version }

// Info returns where the model comes from and how good it is.
func (m *Model) Info() Info { return m.spec.Info }

// Terms returns those that the model's features are made of.
func (m *Model) Terms() *features.Vocabulary { return m.op.Terms() }

// Nodes returns the tree; see [Spec].
func (m *Model) Nodes() []Node { return m.spec.Nodes }

// Leaves returns the number of leaves.
func (m *Model) Leaves() int { return (len(m.spec.Nodes) + 1) / 2 }

// Knows reports whether the model's training knew of a backend, in any configuration.
// It may have left it out.
func (i Info) Knows(name string) bool {
	backend, _ := profile.SplitName(name)
	return slices.Contains(i.Omitted, backend) || slices.ContainsFunc(i.Backends, func(b profile.Backend) bool { return profile.Selects(backend, b.Name) })
}
