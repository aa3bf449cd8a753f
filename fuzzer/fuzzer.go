// Package fuzzer supplies convolution shapes to measure: seeded random ones,
// and the layers of well-known networks.
//
// Random shapes follow the rules that CNNs are built by, and owe nothing to the
// embedded networks, which can therefore judge a model trained on them. Drawing
// uses integers only, so a seed gives the same shapes on every platform.
package fuzzer

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/stats"
)

// ErrExhausted is wrapped by the error of a fuzzer that finds no further shape.
var ErrExhausted = errors.New("too few shapes")

const (
	plainTries = 50     // draws that are taken as they come, or not at all
	maxTries   = 20_000 // the rest are adjusted to fit the bounds
)

// Fuzzer draws valid, canonical shapes, and never the same one twice. It is not
// safe for concurrent use.
type Fuzzer struct {
	sampler sampler
	bounds  Bounds
	seen    map[conv.Shape]bool
}

// New returns a fuzzer whose shapes lie within the bounds.
func New(seed uint64, bounds Bounds) *Fuzzer {
	source := rand.NewPCG(seed, 0x636f6e7674756e65)
	return &Fuzzer{sampler{stats.Rand{Rand: rand.New(source)}}, bounds, map[conv.Shape]bool{}}
}

// Shapes returns the first n shapes of a new fuzzer.
func Shapes(seed uint64, n int, bounds Bounds) ([]conv.Shape, error) {
	f := New(seed, bounds)
	var shapes []conv.Shape
	for range n {
		s, err := f.Next()
		if err != nil {
			return nil, err
		}
		shapes = append(shapes, s)
	}
	return shapes, nil
}

// Next returns a new shape.
func (f *Fuzzer) Next() (conv.Shape, error) {
	return f.find(f.bounds, f.sampler.layer)
}

// Near returns a new shape of the same kind as s, with another size, batch or
// number of channels. Unless the bounds limit the multiply-adds, it may have up
// to twice as many as s, however large that is.
func (f *Fuzzer) Near(s conv.Shape) (conv.Shape, error) {
	s, err := s.Normalize()
	if err != nil {
		return conv.Shape{}, err
	}
	bounds := f.bounds
	if bounds.macs == (span{}) {
		bounds.macs = span{1, max(defaultMACs, int(min(2*s.MACs(), unbounded)))}
	}
	return f.find(bounds, func() conv.Shape {
		for {
			if near := f.sampler.Perturb(s); near != s {
				return near
			}
		}
	})
}

func (f *Fuzzer) find(bounds Bounds, draw func() conv.Shape) (conv.Shape, error) {
	for try := range maxTries {
		s := draw()
		if try >= plainTries {
			s = f.sampler.constrain(s, bounds)
		}
		if s, err := s.Normalize(); err == nil && bounds.contains(s) && !f.seen[s] {
			f.seen[s] = true
			return s, nil
		}
	}
	return conv.Shape{}, fmt.Errorf("%w: found %d within the bounds %s", ErrExhausted, len(f.seen), bounds.describe())
}
