package main

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/conv"
)

type result struct {
	ours, theirs float64 // median seconds
	backend      string
}

// race times convtune and the peer in turns on one layer, and checks that they agree.
func race(s conv.Shape, layout conv.Layout, peer contender) (result, error) {
	batched := s
	batched.N = cmp.Or(*batch, s.N)
	weights, bias := random(s.WeightLen()), random(s.M)
	ours, err := convtune.NewConv(batched, weights, bias, convtune.WithLayout(layout), convtune.WithThreads(*threads))
	if err != nil {
		return result{}, err
	}
	theirs, err := peer(s, weights, bias, layout)
	if err != nil {
		return result{}, err
	}
	if c, ok := theirs.(interface{ Close() error }); ok {
		defer c.Close()
	}
	src := random(max(s.InputLen(), batched.InputLen()))
	a := side{runner: ours, dst: floats(batched.OutputLen()), src: src[:batched.InputLen()]}
	b := side{runner: theirs, dst: floats(s.OutputLen()), src: src[:s.InputLen()]}

	runtime.GC()
	const leastTurns = 5
	for start := time.Now(); len(a.seconds) < leastTurns || time.Since(start) < *perLayer; {
		if err := cmp.Or(a.turn(), b.turn()); err != nil {
			return result{}, err
		}
	}
	return result{a.median() * float64(s.N) / float64(batched.N), b.median(), ours.Backend()}, agree(a.dst, b.dst)
}

type side struct {
	runner
	dst, src []float32
	seconds  []float64
}

// turn runs once to take the cache back from the other side, then times a
// millisecond's worth of runs. A run far longer than that needs no warming.
func (s *side) turn() error {
	if len(s.seconds) == 0 || s.seconds[0] < 0.1 {
		if err := s.Run(s.dst, s.src); err != nil {
			return err
		}
	}
	start, runs := time.Now(), 0
	for ; runs == 0 || time.Since(start) < time.Millisecond; runs++ {
		if err := s.Run(s.dst, s.src); err != nil {
			return err
		}
	}
	s.seconds = append(s.seconds, time.Since(start).Seconds()/float64(runs))
	return nil
}

func (s *side) median() float64 {
	slices.Sort(s.seconds)
	return s.seconds[len(s.seconds)/2]
}

// agree compares the images that both outputs have.
func agree(a, b []float32) error {
	var miss, largest float64
	for i := range min(len(a), len(b)) {
		miss, largest = max(miss, math.Abs(float64(a[i]-b[i]))), max(largest, math.Abs(float64(b[i])))
	}
	if miss <= 2e-4*largest { // false for NaN
		return nil
	}
	return fmt.Errorf("the outputs differ by %.2g of the largest", miss/largest)
}

// floats returns a buffer that starts on a cache line, as a runtime's would. Go
// aligns allocations of 32 KiB or more to a page.
func floats(n int) []float32 { return make([]float32, n, max(n, 8192)) }

func random(n int) []float32 {
	v := floats(n)
	for i := range v {
		v[i] = 2*rand.Float32() - 1
	}
	return v
}
