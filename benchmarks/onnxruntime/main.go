// Onnxruntime times whole networks against ONNX Runtime and OpenVINO, in turn, as
// convtune run --against does. It prints convtune's time over each peer's.
//
//	go run ./benchmarks/onnxruntime [flags] MODEL.onnx|LIST.tsv...
//
// benchmarks/pytorch/export.py writes models and lists. See docs/figures.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/convtune/convtune/internal/bench/netbench"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/infer/graph"
)

var (
	threads  = flag.Int("threads", 1, "threads for each runtime")
	duration = flag.Duration("time", 400*time.Millisecond, "how long to time each network, for all runtimes together")
	against  = flag.String("against", strings.Join(netbench.Runtimes, ","), "the peers")
	only     = flag.String("run", "", "time only the files that match this regular expression")
	sizes    = flag.Int("sizes", 0, "run each file with open sizes once at each of `N` new sizes, and sum the times")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() == 0 {
		log.Fatal("name some ONNX models, or lists of them")
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	peers := &netbench.Peers{Runtimes: strings.Split(*against, ",")}
	defer peers.Close()
	fmt.Printf("%-42s %9s", "network", "ms")
	for _, peer := range peers.Runtimes {
		fmt.Printf(" %12s %7s", peer, "error")
	}
	fmt.Println()
	ratios := map[string][]float64{}
	for _, arg := range flag.Args() {
		trials, err := readTrials(arg)
		if err != nil {
			return err
		}
		if *sizes > 0 {
			trials = slices.CompactFunc(trials, func(a, b trial) bool { return a.file == b.file })
		}
		for _, t := range trials {
			if !wanted.MatchString(t.file) {
				continue
			}
			all, note, err := measure(t, peers)
			if all != nil {
				printRow(t, peers.Runtimes, all, note, ratios)
			}
			if err != nil {
				fmt.Printf("%s failed: %.300s\n", formats.Stem(t.file), err)
			}
		}
	}
	for _, peer := range append(peers.Runtimes, fastest) {
		if r := ratios[peer]; r != nil {
			slower := slices.DeleteFunc(slices.Clone(r), func(ratio float64) bool { return ratio <= 1 })
			fmt.Printf("over %s: geomean %.2f, worst %.2f, slower on %d of %d\n", peer, stat.GeometricMean(r, nil), slices.Max(r), len(slower), len(r))
		}
	}
	return nil
}

const fastest = "the faster peer"

func measure(t trial, peers *netbench.Peers) (all []netbench.Comparison, note string, err error) {
	debug.FreeOSMemory()
	b, err := netbench.Open(context.Background(), netbench.Config{Model: t.file, Inputs: t.inputs, Threads: *threads, Duration: *duration}, netbench.Resolvers{})
	if err != nil {
		return nil, "", err
	}
	if *sizes == 0 {
		all, err = b.Against(context.Background(), peers)
		return all, "", err
	}
	series, one := otherSizes(b, *sizes), resident()
	if series == nil {
		return nil, "", nil
	}
	all, err = b.AgainstOnce(context.Background(), peers, series)
	after := resident()
	return all, fmt.Sprintf("  memory after %d sizes %.0f MB, %.2f times one size's", len(series), after/1e6, after/one), err
}

// printRow also adds the row's ratios to those of each peer.
func printRow(t trial, peers []string, all []netbench.Comparison, note string, ratios map[string][]float64) {
	name := formats.Stem(t.file)
	if len(t.inputs) > 0 && t.inputs[0].Dims != nil {
		name += " " + graph.FormatDims(t.inputs[0].Dims)
	}
	fmt.Printf("%-42s %9.3f", name, all[0].ConvtuneMS)
	worst := 0.0
	for _, peer := range peers {
		i := slices.IndexFunc(all, func(c netbench.Comparison) bool { return c.Peer == peer })
		if i < 0 {
			fmt.Printf(" %12s %7s", "-", "-")
			continue
		}
		fmt.Printf(" %12.2f %7.0e", all[i].Ratio, all[i].Error)
		if !all[i].Agrees {
			note += "  DIFFERS: " + all[i].Note
		}
		ratios[peer], worst = append(ratios[peer], all[i].Ratio), max(worst, all[i].Ratio)
	}
	if fmt.Println(note); len(peers) > 1 {
		ratios[fastest] = append(ratios[fastest], worst)
	}
}
