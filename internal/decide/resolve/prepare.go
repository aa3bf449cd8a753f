package resolve

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/model"
)

// ConvOptions are what the root package's options set.
type ConvOptions struct {
	Layout  *conv.Layout // nil if not given
	Threads int          // 0 if not given
	Rank    Ranker       // nil for the embedded model
	// Backends are those that the caller has.
	Backends Backends
	Workload workload.Workload
	// MaxWorkspace limits a run's working memory, in bytes. It is nil if not given.
	MaxWorkspace *int64
	// MaxMemory limits a network, in bytes. It is 0 if not given.
	MaxMemory int64

	Fused      kernels.Options // all but the layout and the threads
	DirectOnly bool
}

var errOnlyDefault = errors.New("the built-in backends compute only forward float32 on the CPU")

// Ranker lists backends for a shape, best first.
type Ranker func(conv.Shape, ConvOptions) ([]model.Choice, error)

// Apply returns what options set. They are generic because the root package's
// Option keeps the type of its argument to itself.
func Apply[S ~struct{ ConvOptions }, Option ~func(*S) error](options []Option) (ConvOptions, error) {
	var s S
	for _, option := range options {
		if err := option(&s); err != nil {
			return ConvOptions{}, err
		}
	}
	return struct{ ConvOptions }(s).ConvOptions, nil
}

// Prepare packs the weights for the first built-in backend that is ranked for s.
// It passes over one that would take memory out of all proportion, or beyond MaxWorkspace.
func (o ConvOptions) Prepare(s conv.Shape, weights, bias []float32) (backend string, plan *kernels.Plan, err error) {
	if s, err = s.Normalize(); err != nil {
		return "", nil, err
	}
	o.Layout, o.Threads = cmp.Or(o.Layout, new(conv.NCHW)), max(o.Threads, 1)
	o.Fused.Layout, o.Fused.Threads = *o.Layout, o.Threads
	if !o.Workload.IsDefault() {
		return "", nil, errOnlyDefault
	}
	o.Workload = workload.Default
	if o.Backends, err = o.builtinBackends(); err != nil {
		return "", nil, err
	}
	limit := o.MaxWorkspace
	o.MaxWorkspace = nil      // a plan knows its scratch better than a profile does
	ranking, err := o.rank(s) // whole, so that an error can show it
	if err != nil {
		return "", nil, err
	}
	for _, choice := range o.packedFirst(ranking) {
		b, ok := kernels.Lookup(choice.Backend)
		if !ok || !o.allows(b, s) {
			continue
		}
		if plan, err = b.Prepare(s, weights, bias, o.Fused); err == nil {
			err = checkWorkspace(limit, plan.ScratchBytes(), b.Name, s)
		}
		if !errors.Is(err, kernels.ErrMemory) {
			return b.Name, plan, err
		}
	}
	return "", nil, cmp.Or(err, o.noBackend(ranking, s))
}

func checkWorkspace(limit *int64, bytes int, backend string, s conv.Shape) error {
	if limit != nil && int64(bytes) > *limit {
		return fmt.Errorf("%w: no ranked backend runs %v within a workspace of %d bytes; %s needs %d", kernels.ErrMemory, s, *limit, backend, bytes)
	}
	return nil
}

// packedFirst moves to the front a backend that has the layer's weights packed, unless
// it is much slower. Inputs of many sizes would otherwise end with a copy for every backend.
func (o ConvOptions) packedFirst(ranking []model.Choice) []model.Choice {
	const large = 8 << 20 // bytes, beyond which another copy needs a better reason
	if o.Fused.Packed == nil {
		return ranking
	}
	slack := 1.3
	if o.Fused.Packed.Bytes() > large {
		slack = 2
	}
	i := slices.IndexFunc(ranking, func(c model.Choice) bool { return o.Fused.Packed.Has(c.Backend) })
	if i > 0 && ranking[i].TimeUS <= slack*ranking[0].TimeUS {
		return slices.Concat(ranking[i:i+1], ranking)
	}
	return ranking
}

// builtinBackends returns those of the caller's backends that can be prepared here.
func (o ConvOptions) builtinBackends() (names Backends, err error) {
	if o.Backends == nil {
		return Builtin, nil
	}
	for _, b := range kernels.Backends() {
		if o.Backends.Has(b.Name) {
			names = append(names, b.Name)
		}
	}
	if names == nil {
		return nil, fmt.Errorf("none of the backends %.200s is built in", o.Backends)
	}
	return names, nil
}

// Ranking lists the caller's backends for a valid shape, best first. The layout must be set.
func (o ConvOptions) Ranking(s conv.Shape) ([]model.Choice, error) {
	ranking, err := o.rank(s)
	return slices.DeleteFunc(ranking, func(c model.Choice) bool { return !o.Backends.Has(c.Backend) }), err
}

func (o ConvOptions) rank(s conv.Shape) ([]model.Choice, error) {
	if o.Rank == nil && !o.Workload.IsDefault() {
		return nil, errOnlyDefault
	} else if o.Rank == nil {
		return EmbeddedModel(*o.Layout).Predict(s).Ranking, nil
	}
	return o.Rank(s, o)
}

func (o ConvOptions) allows(b kernels.Backend, s conv.Shape) bool {
	return o.Backends.Has(b.Name) && b.Rule.Allows(s) && (b.IsDirect() || !o.DirectOnly)
}

func (o ConvOptions) noBackend(ranking []model.Choice, s conv.Shape) error {
	var ranked, able []string
	for _, c := range ranking {
		ranked = append(ranked, c.Backend)
	}
	for _, b := range kernels.Backends() {
		if o.allows(b, s) {
			able = append(able, b.Name)
		}
	}
	kind := "built-in backend"
	if o.DirectOnly {
		kind = "direct " + kind
	}
	return fmt.Errorf("%q holds no %s that supports %v; these do: %q", ranked, kind, s, able)
}
