// Networks times convtune.NewConv against a peer, alternately on each layer of whole
// networks, and prints convtune's time over the peer's.
//
//	go run ./benchmarks/networks [flags] [NETWORK or FILE...]
//
// With no arguments it takes every embedded network. See docs/figures.md.
package main

import (
	"cmp"
	"flag"
	"fmt"
	"log"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/benchmarks/internal/trial"
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/kernels"
)

var (
	against    = flag.String("against", "onednn", "the peer: onednn, gonum (im2col and blas32.Gemm), or convtune itself at its defaults")
	layouts    = flag.String("layouts", "nchw,nhwc", "the layouts to time")
	threads    = flag.Int("threads", 1, "threads for convtune")
	batch      = flag.Int("batch", 0, "the batch for convtune, if not the layer's own; times are then per image")
	activation = flag.String("activation", "", "what convtune fuses: relu, relu6, leaky, hardswish or silu")
	transposed = flag.Bool("transposed", false, "read benchdnn descriptors as deconvolutions")
	perLayer   = flag.Duration("time", 100*time.Millisecond, "how long to time each layer")
	verbose    = flag.Bool("layers", false, "print every layer too")
)

var activations = map[string]kernels.Activation{
	"": {}, "relu": kernels.ReLU(), "relu6": kernels.Clamp(0, 6), "leaky": kernels.LeakyReLU(0.1),
	"hardswish": kernels.HardSwish(), "silu": kernels.SiLU(),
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
	fused, ok := activations[*activation]
	if !ok {
		return fmt.Errorf("there is no activation %q", *activation)
	}
	ours := trial.Convtune(convtune.WithThreads(*threads), convtune.WithActivation(fused))
	peer, peerName, err := choosePeer(*against)
	if err != nil {
		return err
	}
	networks := flag.Args()
	if len(networks) == 0 {
		networks = fuzzer.Networks()
	}
	for name := range strings.SplitSeq(*layouts, ",") {
		var layout conv.Layout
		if err := layout.UnmarshalText([]byte(name)); err != nil {
			return err
		}
		fmt.Printf("\n%v: convtune (%s) over %s\n%-32s %12s %12s %6s\n", layout, isa, peerName, "network", "convtune ms", "peer ms", "ratio")
		var ratios []float64
		for _, network := range networks {
			own, peers, err := total(network, layout, ours, peer)
			if err != nil {
				return fmt.Errorf("%s: %w", network, err)
			}
			ratios = append(ratios, own/peers)
			fmt.Printf("%-32s %12.2f %12.2f %6.3f\n", filepath.Base(network), own*1e3, peers*1e3, own/peers)
		}
		fmt.Printf("%-58s %6.3f\n%-58s %6.3f\n", "geomean", stat.GeometricMean(ratios, nil), "worst", slices.Max(ratios))
	}
	return nil
}

func choosePeer(name string) (peer trial.Candidate, description string, err error) {
	switch name {
	case "onednn":
		return trial.OneDNN()
	case "gonum":
		runtime.GOMAXPROCS(1) // Gemm would use every core
		return newIm2col, "im2col with gonum", nil
	case "convtune":
		return trial.Convtune(), "itself at its defaults", nil
	}
	return nil, "", fmt.Errorf("the peer is %q, but must be onednn, gonum or convtune", name)
}

// total returns both sides' seconds for all the layers of a network.
func total(network string, layout conv.Layout, ours, peer trial.Candidate) (own, peers float64, err error) {
	layers, err := trial.Layers(network, formats.Options{Transposed: *transposed})
	if err != nil {
		return 0, 0, err
	}
	for _, layer := range layers {
		a, b, backend, err := timeLayer(layer.Shape, layout, ours, peer)
		if err != nil {
			return 0, 0, fmt.Errorf("%v: %w", layer.Shape, err)
		}
		own, peers = own+float64(layer.Count)*a, peers+float64(layer.Count)*b
		if *verbose {
			fmt.Printf("%32s %12.3f %12.3f %6.3f  %d× %v %s\n", "", a*1e3, b*1e3, a/b, layer.Count, layer.Shape, backend)
		}
	}
	return own, peers, nil
}

func timeLayer(s conv.Shape, layout conv.Layout, ours, peer trial.Candidate) (own, peers float64, backend string, err error) {
	batched := s
	batched.N = cmp.Or(*batch, s.N)
	a, errOurs := trial.Enter(ours, batched, layout)
	b, errPeer := trial.Enter(peer, s, layout)
	if err := cmp.Or(errOurs, errPeer); err != nil {
		return 0, 0, "", err
	}
	defer b.Close()
	if err = trial.Run(*perLayer, a, b); err == nil && *activation == "" {
		err = trial.Agree(a, b)
	}
	return a.Seconds() * float64(s.N) / float64(batched.N), b.Seconds(), a.Runner.(*convtune.Conv).Backend(), err
}
