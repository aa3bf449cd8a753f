// Cliffs times the dispatched built-in backend against oneDNN on fuzzed shapes,
// audio and segmentation layers among them, and prints the worst. It also says
// how far the dispatched backend is from the best built-in one.
//
//	go run ./benchmarks/cliffs [flags] [NETWORK or FILE...]
//
// With arguments it takes their shapes instead. See docs/figures.md.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"runtime"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/benchmarks/internal/trial"
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/kernels"
)

var (
	count   = flag.Int("shapes", 2000, "how many shapes to fuzz")
	seed    = flag.Uint64("seed", 1, "the fuzzer's seed")
	rare    = flag.Int("rare", 5, "one shape in so many is an audio or a segmentation layer, or a tiny map")
	minMACs = flag.Float64("min-macs", 1e6, "the fewest multiply-adds of a fuzzed shape")
	maxMACs = flag.Float64("max-macs", 2e9, "the most")
	layouts = flag.String("layouts", "nchw,nhwc", "the layouts to time")
	worst   = flag.Int("worst", 20, "how many shapes to print")
	others  = flag.Bool("others", true, "also time the other built-in backends, which takes twice as long")
	list    = flag.Bool("list", false, "only print the shapes")
)

// tolerated is the time over oneDNN's that still counts as level with it.
const tolerated = 1.25

// result is one shape's times, in seconds.
type result struct {
	shape            conv.Shape
	dispatched, best string
	ours, peer       float64
	regret           float64 // the dispatched backend's time over the best one's
}

func (r result) ratio() float64 { return r.ours / r.peer }

func main() {
	log.SetFlags(0)
	flag.Parse()
	runtime.LockOSThread()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	shapes, err := chooseShapes()
	if err != nil {
		return err
	}
	if *list {
		for _, s := range shapes {
			fmt.Println(s)
		}
		return nil
	}
	peer, peerName, err := trial.OneDNN()
	if err != nil {
		return err
	}
	for name := range strings.SplitSeq(*layouts, ",") {
		var layout conv.Layout
		if err := layout.UnmarshalText([]byte(name)); err != nil {
			return err
		}
		var results []result
		for _, s := range shapes {
			r, err := timeShape(s, layout, peer, 10*time.Millisecond)
			// A short trial can be lost to a hiccup of the machine. The longer one counts, whatever it says.
			if err == nil && (r.ratio() > tolerated || r.regret > 2) {
				r, err = timeShape(s, layout, peer, 300*time.Millisecond)
			}
			if err == nil {
				results = append(results, r)
			} else if !errors.Is(err, errors.ErrUnsupported) {
				return fmt.Errorf("%v, %v: %w", layout, s, err)
			}
		}
		fmt.Printf("\n%v: convtune over %s, on the %d of %d shapes that it runs\n", layout, peerName, len(results), len(shapes))
		if results != nil {
			report(results)
		}
	}
	return nil
}

func chooseShapes() (shapes []conv.Shape, err error) {
	if flag.NArg() == 0 {
		return fuzz(*seed, *count, max(*rare, 1), *minMACs, *maxMACs)
	}
	for _, name := range flag.Args() {
		layers, err := trial.Layers(name, formats.Options{})
		if err != nil {
			return nil, err
		}
		for _, layer := range layers {
			shapes = append(shapes, layer.Shape)
		}
	}
	return shapes, nil
}

func timeShape(s conv.Shape, layout conv.Layout, peer trial.Candidate, duration time.Duration) (result, error) {
	ours, errOurs := trial.Enter(trial.Convtune(), s, layout)
	theirs, errPeer := trial.Enter(peer, s, layout)
	if err := cmp.Or(errOurs, errPeer); err != nil {
		return result{}, err
	}
	defer theirs.Close()
	if err := cmp.Or(trial.Run(duration, ours, theirs), trial.Agree(ours, theirs)); err != nil {
		return result{}, err
	}
	r := result{shape: s, dispatched: ours.Runner.(*convtune.Conv).Backend(), ours: ours.Seconds(), peer: theirs.Seconds(), regret: 1}
	r.best = r.dispatched
	for _, b := range kernels.Backends() {
		if !*others || b.Name == r.dispatched || !b.Rule.Allows(s) {
			continue
		}
		other, err := trial.Enter(trial.Convtune(convtune.WithBackend(b.Name)), s, layout)
		if err != nil {
			continue // it would take too much memory
		}
		// One step shows most of them to be slower. A faster one has to prove it.
		for steps := 0; err == nil && (steps == 0 || steps < 3 && other.Seconds() < r.ours); steps++ {
			err = other.Step()
		}
		if err != nil {
			return r, err
		}
		if regret := r.ours / other.Seconds(); regret > r.regret {
			r.best, r.regret = b.Name, regret
		}
	}
	return r, nil
}

func report(results []result) {
	var ratios, regrets []float64
	level := 0
	for _, r := range results {
		ratios, regrets = append(ratios, r.ratio()), append(regrets, r.regret)
		if r.ratio() <= tolerated {
			level++
		}
	}
	fmt.Printf("geomean %.3f, within %.2f: %.1f%%, worst %.2f\n",
		stat.GeometricMean(ratios, nil), tolerated, 100*float64(level)/float64(len(results)), slices.Max(ratios))
	printWorst(results, *worst, result.ratio)
	if !*others {
		return
	}
	fmt.Printf("\nover the best built-in backend: geomean %.3f, worst %.2f\n", stat.GeometricMean(regrets, nil), slices.Max(regrets))
	printWorst(results, min(*worst/4, 10), func(r result) float64 { return r.regret })
}

func printWorst(results []result, n int, by func(result) float64) {
	slices.SortFunc(results, func(a, b result) int { return cmp.Compare(by(b), by(a)) })
	fmt.Printf("%6s %6s %11s %-12s %-12s %s\n", "ratio", "regret", "convtune ms", "dispatched", "best", "shape")
	for _, r := range results[:min(n, len(results))] {
		fmt.Printf("%6.2f %6.2f %11.3f %-12s %-12s %v\n", r.ratio(), r.regret, r.ours*1e3, r.dispatched, r.best, r.shape)
	}
}
