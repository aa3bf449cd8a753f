package resolve

import (
	"errors"
	"slices"
	"sync"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// Builtins returns the names and the rules of the built-in backends for a dtype, or for all if that is empty.
func Builtins(dtype string) (all []profile.Backend) {
	for _, b := range kernels.Backends() {
		all = append(all, profile.Backend{Name: b.Name, Rule: b.Rule})
	}
	for _, b := range int8Backends {
		all = append(all, profile.Backend{Name: b.Name, Rule: b.Rule})
	}
	return slices.DeleteFunc(all, func(b profile.Backend) bool {
		return dtype != "" && (findInt8(b.Name) >= 0) != (dtype == workload.Int8)
	})
}

var int8Backends = kernels.Int8Backends()

func findInt8(name string) int {
	return slices.IndexFunc(int8Backends, func(b kernels.Int8Backend) bool { return b.Name == name })
}

// embeddedInt8Model is [EmbeddedModel] for int8. It was trained with AVX2. A processor that has a dot product
// of bytes multiplies those at least twice as fast as int16s, so there it leaves out the backends that take int16s.
var embeddedInt8Model = sync.OnceValue(func() *model.Model {
	if set := simd.ActiveInt8(); set.Name == set.Base {
		return int8Model()
	}
	m, _ := restrict(int8Model(), takesBytes) // two remain
	return m
})

func takesBytes(backend string) bool { return backend != "int8wide" && backend != "int8winograd" }

// PrepareInt8 is [ConvOptions.Prepare] for 8-bit integers. The embedded model answers where the options name
// no backend for those, since a quantised network also has layers in float32, and one set of options.
func (o ConvOptions) PrepareInt8(s conv.Shape, weights []int16, fused kernels.Int8Options) (backend string, plan *kernels.Int8Plan, err error) {
	if !o.Workload.IsDefault() {
		return "", nil, errOnlyDefault
	}
	if !slices.ContainsFunc(int8Backends, func(b kernels.Int8Backend) bool { return o.Backends.Has(b.Name) }) || o.Backends == nil {
		o.Backends = Builtin
	}
	limit := o.MaxWorkspace
	o.Workload, o.Layout, o.Threads, o.MaxWorkspace = workload.Default, new(conv.NHWC), max(o.Threads, 1), nil
	o.Workload.DType, fused.Threads, o.Fused.Packed = workload.Int8, o.Threads, fused.Packed
	var ranking []model.Choice
	if o.Rank != nil {
		if ranking, err = o.Rank(s, o); err != nil && !errors.Is(err, snapshot.ErrNoProfile) && !errors.Is(err, snapshot.ErrMismatch) {
			return "", nil, err
		}
	}
	ranking = slices.DeleteFunc(slices.Clone(ranking), func(c model.Choice) bool { return findInt8(c.Backend) < 0 })
	if len(ranking) == 0 {
		ranking = embeddedInt8Model().Predict(s).Ranking
	}
	err = errors.New("none of the available backends takes this layer in int8")
	rest := []model.Choice{{Backend: "int8direct"}, {Backend: "int8winograd"}, {Backend: "int8wide"}} // the last two take any weights
	for _, choice := range append(o.packedFirst(ranking), rest...) {
		b := int8Backends[findInt8(choice.Backend)]
		if !o.Backends.Has(b.Name) || !b.Rule.Allows(s) || o.DirectOnly && b.Name == "int8winograd" {
			continue
		}
		if plan, err = b.Prepare(s, weights, fused); err == nil {
			err = checkWorkspace(limit, plan.ScratchBytes(), b.Name, s)
		}
		if !errors.Is(err, kernels.ErrMemory) && !errors.Is(err, kernels.ErrWeights) {
			return b.Name, plan, err
		}
	}
	return "", nil, err
}
