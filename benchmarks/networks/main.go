// Networks times convtune.NewConv against a peer, interleaved on each layer of
// whole networks, and prints convtune's time over the peer's.
//
//	go run ./benchmarks/networks [flags] [NETWORK or FILE...]
//
// With no arguments it takes every embedded network. See docs/kernels.md.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/profile"
)

var (
	against    = flag.String("against", "onednn", "the peer: onednn, gonum (im2col and blas32.Gemm), or convtune itself at its defaults")
	layouts    = flag.String("layouts", "nchw,nhwc", "the layouts to time")
	threads    = flag.Int("threads", 1, "threads for convtune")
	batch      = flag.Int("batch", 0, "the batch for convtune, if not the layer's own; times are then per image")
	transposed = flag.Bool("transposed", false, "read benchdnn descriptors as deconvolutions")
	perLayer   = flag.Duration("time", 100*time.Millisecond, "how long to time each layer")
	verbose    = flag.Bool("layers", false, "print every layer too")
)

type network struct {
	name   string
	layers []profile.Layer
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	runtime.LockOSThread()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	isa, err := kernels.InstructionSet()
	if err != nil {
		return err
	}
	peer, peerName, err := choosePeer(*against, isa)
	if err != nil {
		return err
	}
	networks, err := load(flag.Args())
	if err != nil {
		return err
	}
	for name := range strings.SplitSeq(*layouts, ",") {
		var layout conv.Layout
		if err := layout.UnmarshalText([]byte(name)); err != nil {
			return err
		}
		fmt.Printf("\n%v: convtune (%s) over %s\n%-32s %12s %12s %6s\n", layout, isa, peerName, "network", "convtune ms", "peer ms", "ratio")
		var ratios []float64
		for _, n := range networks {
			ours, theirs, err := total(n, layout, peer)
			if err != nil {
				return fmt.Errorf("%s: %w", n.name, err)
			}
			ratios = append(ratios, ours/theirs)
			fmt.Printf("%-32s %12.2f %12.2f %6.3f\n", n.name, ours*1e3, theirs*1e3, ours/theirs)
		}
		fmt.Printf("%-58s %6.3f\n%-58s %6.3f\n", "geomean", stat.GeometricMean(ratios, nil), "worst", slices.Max(ratios))
	}
	return nil
}

// total returns both sides' seconds for all the layers of a network.
func total(n network, layout conv.Layout, peer contender) (ours, theirs float64, err error) {
	for _, layer := range n.layers {
		r, err := race(layer.Shape, layout, peer)
		if err != nil {
			return 0, 0, fmt.Errorf("%v: %w", layer.Shape, err)
		}
		ours += float64(layer.Count) * r.ours
		theirs += float64(layer.Count) * r.theirs
		if *verbose {
			fmt.Printf("%32s %12.3f %12.3f %6.3f  %d× %v %s\n", "", r.ours*1e3, r.theirs*1e3, r.ours/r.theirs, layer.Count, layer.Shape, r.backend)
		}
	}
	return ours, theirs, nil
}

func load(names []string) ([]network, error) {
	if len(names) == 0 {
		names = fuzzer.Networks()
	}
	var networks []network
	for _, name := range names {
		n := network{name: filepath.Base(name)}
		embedded, notEmbedded := fuzzer.Network(name)
		for _, layer := range embedded {
			n.layers = append(n.layers, profile.Layer{Shape: layer.Shape, Count: layer.Count})
		}
		if notEmbedded != nil {
			var err error
			if n.layers, err = readFile(name); err != nil {
				return nil, err
			}
		}
		networks = append(networks, n)
	}
	return networks, nil
}

func readFile(path string) ([]profile.Layer, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	source, err := formats.ReadShapes(path, f, formats.Options{Transposed: *transposed})
	if err != nil {
		return nil, err
	}
	return source(0)
}
