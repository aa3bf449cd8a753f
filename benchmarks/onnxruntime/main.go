// Onnxruntime times whole networks against ONNX Runtime, as convtune run --against
// does, and prints convtune's time over ONNX Runtime's for each.
//
//	go run ./benchmarks/onnxruntime [flags] MODEL...
//
// benchmarks/pytorch/zoo.py writes models. See docs/figures.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/bench/netbench"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/formats"
)

var (
	threads  = flag.Int("threads", 1, "threads for each runtime")
	duration = flag.Duration("time", 3*time.Second, "how long to time each network")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() == 0 {
		log.Fatal("name some ONNX models")
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	embedded, err := resolve.Select(new(snapshot.Snapshot), resolve.Query{Layout: new(conv.NHWC)})
	if err != nil {
		return err
	}
	fmt.Printf("%-28s %12s %12s %6s %8s\n", "network", "convtune ms", "peer ms", "ratio", "error")
	var ratios []float64
	for _, file := range flag.Args() {
		b, err := netbench.Open(netbench.Config{Model: file, Threads: *threads, Duration: *duration}, embedded)
		if err != nil {
			return err
		}
		c, err := b.Against(context.Background(), "")
		if err != nil {
			return err
		}
		fmt.Printf("%-28s %12.3f %12.3f %6.2f %8.0e\n", formats.Stem(file), c.ConvtuneMS, c.PeerMS, c.Ratio, c.Error)
		ratios = append(ratios, c.Ratio)
	}
	fmt.Printf("geomean %.2f, worst %.2f\n", stat.GeometricMean(ratios, nil), slices.Max(ratios))
	return nil
}
