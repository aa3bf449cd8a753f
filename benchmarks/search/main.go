// Search tunes the kernels of examples/params in three ways, each for the same time: by the
// tuner's search, on a random few configurations, and on all of them. It prints each
// model's regret on unseen shapes, over the best of a grid of 108 configurations.
//
//	go run ./benchmarks/search [flags]
//
// It needs a C compiler, and the repository's root as its folder. See docs/figures.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/train"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/tuner"
)

var (
	budget = flag.Duration("budget", time.Minute, "how long each way may measure")
	keep   = flag.Int("max-backends", 4, "how many configurations a model keeps")
	random = flag.Int("random", 32, "how many configurations the random search draws")
	unseen = flag.Int("unseen", 600, "how many shapes the models are scored on")
	seed   = flag.Uint64("seed", 1, "for the shapes and the random search")
	peers  = flag.Bool("peers", true, "also try the random search, and timing everything")
	plotTo = flag.String("plot", "", "draw regret against the number kept, into this PNG file")
)

const shapeBounds = "groups=1,transposed=0,macs=1e4..2e7"

// entry is a model, and how it came about.
type entry struct {
	name  string
	model *model.Model
}

type benchmark struct {
	tuner.Config
	pool     *measure.Pool
	measured []profile.Sample // by any of the ways
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	folder, err := os.MkdirTemp("", "convtune-search")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	worker := filepath.Join(folder, "worker")
	if out, err := exec.Command("cc", "-O3", "-march=native", "-ffp-contract=fast", "-I", "cmd/libconvtune", "examples/params/worker.c", "-o", worker).CombinedOutput(); err != nil {
		return fmt.Errorf("compiling the worker: %w\n%s", err, out)
	}
	b := benchmark{Config: tuner.Config{
		Store: filepath.Join(folder, "store.db"), Workers: [][]string{{worker}}, Backends: []string{"gemm", "direct"},
		MaxBackends: *keep, Budget: *budget, Seed: seed, Warn: func(text string) { log.Print(text) },
	}}
	if b.Bounds, err = fuzzer.ParseBounds(shapeBounds); err != nil {
		return err
	}
	entries, err := b.search(ctx)
	if err != nil {
		return err
	}
	plan, err := b.Plan(nil)
	if err != nil {
		return err
	}
	if b.pool, err = measure.Open(ctx, plan); err != nil {
		return err
	}
	defer b.pool.Close()
	if *peers {
		all := b.configurations(func(string) bool { return true })
		rand.New(rand.NewPCG(*seed, 0)).Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		for _, names := range [][]string{all[:min(*random, len(all))], all} {
			m, err := b.timeAll(ctx, names)
			if err != nil {
				return err
			}
			entries = append(entries, entry{fmt.Sprintf("timing %d of %d", len(names), len(all)), m})
		}
	}
	return b.score(ctx, entries)
}

// search returns the tuner's model, and for a plot one for each number kept.
func (b *benchmark) search(ctx context.Context) ([]entry, error) {
	result, err := tuner.Tune(ctx, b.Config)
	if err != nil {
		return nil, err
	}
	entries := []entry{{"search", result.Model}}
	for n := 1; *plotTo != "" && n <= plotted; n++ {
		other, err := tuner.Train(b.Store, result.Profile, tuner.TrainOptions{MaxBackends: n})
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{fmt.Sprint("search, keeping ", n), other.Model})
	}
	p, err := store.New(b.Store).Load(result.Profile)
	if err != nil {
		return nil, err
	}
	b.measured = p.Samples()
	return entries, nil
}

func (b *benchmark) configurations(keep func(name string) bool) (names []string) {
	for _, backend := range b.pool.Backends() {
		for c := range backend.Configurations() {
			if keep(c.Name) {
				names = append(names, c.Name)
			}
		}
	}
	return names
}

// timeAll times some configurations on every shape until the budget is spent, and trains as the tuner does.
func (b *benchmark) timeAll(ctx context.Context, names []string) (*model.Model, error) {
	var samples []profile.Sample
	shapes, err := measure.ShapeDistribution{Seed: *seed, Bounds: b.Bounds.String()}.Sampler(nil)
	if err != nil {
		return nil, err
	}
	for start := time.Now(); time.Since(start) < *budget; {
		job, err := shapes.Next()
		if err != nil {
			return nil, err
		}
		sample, err := b.pool.Measure(ctx, job.Shape, measure.Effort{Only: names})
		if err != nil {
			return nil, err
		}
		samples = append(samples, sample)
	}
	b.measured = append(b.measured, samples...)
	return train.Fit(profile.Profile{Backends: b.pool.Backends()}, samples, train.Options{MaxBackends: *keep})
}

// inGrid reports whether a configuration is one of those that regret is taken over.
func inGrid(name string) bool {
	grid := map[string][]int64{
		"mr": {2, 4, 6, 8}, "nv": {1, 2, 3}, "kc": {64, 256}, "nc": {48, 192, 768},
		"ob": {1, 2, 4}, "px": {1, 2, 4, 6}, "cb": {16, 64, 4096},
	}
	_, params := profile.SplitName(name)
	for key, value := range params {
		if !slices.Contains(grid[key], value) {
			return false
		}
	}
	return true
}
