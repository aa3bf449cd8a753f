// Package trial times implementations of one layer alternately, so that a change in
// the machine's speed touches them all alike.
package trial

import (
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"time"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/worker/onednn"
	"github.com/convtune/convtune/kernels"
)

// Runner is a layer that is ready to run.
type Runner interface {
	Run(dst, src []float32) error
}

// Candidate prepares a layer.
type Candidate func(s conv.Shape, weights, bias []float32, layout conv.Layout) (Runner, error)

// Convtune is NewConv with the given options.
func Convtune(options ...convtune.Option) Candidate {
	return func(s conv.Shape, weights, bias []float32, layout conv.Layout) (Runner, error) {
		return convtune.NewConv(s, weights, bias, append(options, convtune.WithLayout(layout))...)
	}
}

// OneDNN is oneDNN on one thread, limited to the instruction set that convtune uses.
func OneDNN() (_ Candidate, description string, err error) {
	isa, err := kernels.InstructionSet()
	if limit, ok := map[string]string{"avx2": "AVX2", "avx512": "AVX512_CORE"}[isa]; ok {
		err = os.Setenv("ONEDNN_MAX_CPU_ISA", limit)
	}
	if err != nil {
		return nil, "", err
	}
	library, err := onednn.Open(1)
	if err != nil {
		return nil, "", err
	}
	return func(s conv.Shape, weights, bias []float32, layout conv.Layout) (Runner, error) {
		return library.Prepare(s, weights, bias, layout)
	}, "oneDNN " + library.Version(), nil
}

// Entry is one candidate's part in a trial.
type Entry struct {
	Runner
	dst, src []float32
	seconds  []float64
}

// Enter prepares a layer on random tensors, which are the same for every entry.
func Enter(c Candidate, s conv.Shape, layout conv.Layout) (*Entry, error) {
	runner, err := c(s, random(s.WeightLen()), random(s.M), layout)
	return &Entry{Runner: runner, dst: Floats(s.OutputLen()), src: random(s.InputLen())}, err
}

// Close frees what a library holds for the entry.
func (e *Entry) Close() {
	if closer, ok := e.Runner.(io.Closer); ok {
		_ = closer.Close() // its times are taken
	}
}

// Run gives the entries five steps each, and more until the time is up.
func Run(duration time.Duration, entries ...*Entry) error {
	runtime.GC()
	const minSteps = 5
	for start, steps := time.Now(), 0; steps < minSteps || time.Since(start) < duration; steps++ {
		for _, e := range entries {
			if err := e.Step(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Step runs once to take the cache back from the others, and then times a
// millisecond's worth of runs. A run of many milliseconds needs no warming.
func (e *Entry) Step() error {
	if len(e.seconds) == 0 || e.seconds[0] < 0.005 {
		if err := e.Run(e.dst, e.src); err != nil {
			return err
		}
	}
	start, runs := time.Now(), 0
	for ; runs == 0 || time.Since(start) < time.Millisecond; runs++ {
		if err := e.Run(e.dst, e.src); err != nil {
			return err
		}
	}
	e.seconds = append(e.seconds, time.Since(start).Seconds()/float64(runs))
	return nil
}

// Seconds returns the median time of a run.
func (e *Entry) Seconds() float64 { return stats.Median(e.seconds) }

// Agree compares the images that both entries have computed.
func Agree(a, b *Entry) error {
	var miss, largest float32
	for i := range min(len(a.dst), len(b.dst)) {
		miss, largest = max(miss, abs(a.dst[i]-b.dst[i])), max(largest, abs(b.dst[i]))
	}
	if miss <= 2e-4*largest { // false for NaN
		return nil
	}
	return fmt.Errorf("the outputs differ by %.2g of the largest", miss/largest)
}

func abs(x float32) float32 { return float32(math.Abs(float64(x))) }

// Floats returns a buffer that starts on a cache line, as a runtime's would. Go
// aligns allocations of 32 KiB or more to a page.
func Floats(n int) []float32 { return make([]float32, n, max(n, 8192)) }

var randomFloats []float32

// random returns the start of one long sequence. Nobody may write to it.
func random(n int) []float32 {
	if known := len(randomFloats); n > known {
		randomFloats = append(Floats(2 * n)[:0], randomFloats...)
		for range 2*n - known {
			randomFloats = append(randomFloats, 2*rand.Float32()-1)
		}
	}
	return randomFloats[:n:n]
}
