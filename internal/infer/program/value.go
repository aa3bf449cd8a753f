// Package program compiles and runs a graph of tensor operations whose sizes are known.
//
// A [Builder] folds constants as the graph is built, with the steps that would run
// them. The graph is then rewritten to fuse what it can, lowered to steps on views of
// buffers, and given one arena. There are few operations, and a caller composes its own from them.
//
// Reshaping, transposing and slicing only change a view. Convolutions write
// channels-last, and all else keeps the order of its input, so data is seldom
// reordered but where a graph begins and ends.
package program

import (
	"slices"
	"sync"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// Value is an input, a constant, or the result of an operation. Only a constant has
// Words. It never changes, so any number of builders may share it.
type Value struct {
	vector.Array
	derived *derived // of a constant

	op     operation
	inputs []*Value
	origin *Origin
	uses   int
	sparse bool // see [markSparse]
	plan   *placement
}

// operation computes a value.
type operation interface {
	// lower plans the steps that make v from the views of its inputs, and returns v's view.
	lower(p *planner, v *Value, inputs []vector.View) vector.View
}

// IsConstant reports whether the value has its elements.
func (v *Value) IsConstant() bool { return v.Words != nil }

// Sources returns the inputs that a value is computed from, unless that takes more than a few operations.
func (v *Value) Sources() (inputs []*Value, ok bool) {
	const most = 256
	for seen, i := []*Value{v}, 0; i < len(seen); i++ {
		if seen = union(seen, seen[i].inputs); len(seen) > most {
			return nil, false
		} else if seen[i].op == nil && !seen[i].IsConstant() {
			inputs = append(inputs, seen[i])
		}
	}
	return inputs, true
}

// Constant returns a value that keeps the given elements.
func Constant(a vector.Array) *Value {
	both := &struct {
		Value
		own derived
	}{Value: Value{Array: a}}
	both.derived = &both.own
	return &both.Value
}

// Scalar returns a constant with no axes.
func Scalar[T vector.Element](x T) *Value { return Constant(vector.ArrayOf([]T{x})) }

// derived is what has been computed from a constant's elements. It lives as long as
// they do, and every program that uses them shares it.
type derived struct {
	mu      sync.Mutex
	layers  []*layer
	results []*remembered

	integers *integerLayer
	// Of a constant that is [Dequantized], each run of elements has the next scale.
	scales []float32
	run    int
}

// remembered is the results of one use of [Builder.Once].
type remembered struct {
	origin  *Origin
	label   string
	inputs  []identity
	results []*Value
}

// identity tells constants apart without keeping their elements.
type identity struct {
	*derived
	dims []int
}

// Once returns what compute does, which must depend only on the builder's origin, the label
// and the inputs. If those are constants, other builders get the same results without computing them.
// All inputs but the first may be nil.
func (b *Builder) Once(label string, compute func() []*Value, inputs ...*Value) []*Value {
	varies := func(v *Value) bool { return v != nil && !v.IsConstant() }
	if slices.ContainsFunc(inputs, varies) {
		return compute()
	}
	d, same := inputs[0].derived, func(r *remembered) bool { return r.origin == b.Origin && r.label == label }
	d.mu.Lock()
	known := d.results // is never written in place
	d.mu.Unlock()
	if i := slices.IndexFunc(known, same); i >= 0 && slices.EqualFunc(known[i].inputs, inputs, identity.is) {
		for _, v := range known[i].results {
			b.Bytes += v.Bytes()
		}
		return known[i].results
	}
	r := &remembered{origin: b.Origin, label: label, results: compute()}
	for _, v := range inputs {
		if r.inputs = append(r.inputs, identity{}); v != nil {
			r.inputs[len(r.inputs)-1] = identity{v.derived, v.Dims}
		}
	}
	if !slices.ContainsFunc(r.results, varies) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.results = append(slices.DeleteFunc(slices.Clone(d.results), same), r)
	}
	return r.results
}

func (id identity) is(v *Value) bool {
	if v == nil {
		return id.derived == nil
	}
	return id.derived == v.derived && slices.Equal(id.dims, v.Dims)
}
