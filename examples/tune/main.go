// Tune times the two kernels of kernels.go, learns which is faster for each
// shape, and prints that rule as a Go file.
//
//	go run ./examples/tune > dispatch.go
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/model/export"
	"github.com/convtune/convtune/tuner"
)

func main() {
	// This comes first: in a worker process, it serves the kernels and exits.
	rule := []string{"groups==1", "transposed==0"}
	worker := tuner.Worker(
		tuner.Backend{Name: "direct", Version: "1", Rule: rule, Run: direct},
		tuner.Backend{Name: "im2col", Version: "1", Rule: rule, Prepare: im2col},
	)
	samples := flag.Int("samples", 300, "how many shapes to time")
	flag.Parse()

	bounds, err := fuzzer.ParseBounds("groups=1,transposed=0,macs=..1e6")
	check(err)
	result, err := tuner.Tune(context.Background(), tuner.Config{
		Store: "kernels.db", Profile: "mine", Workers: [][]string{worker}, Backends: []string{"direct", "im2col"},
		Samples: samples, Bounds: bounds, Warn: func(text string) { log.Print(text) },
	})
	check(err)
	code, err := export.Go(result.Model, export.Options{Profile: result.Profile})
	check(err)
	fmt.Print(string(code))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
