package netbench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/network"
	"github.com/convtune/convtune/internal/text"
)

// guess fills in what neither the model nor the caller says of the inputs.
type guess struct {
	first, others int // for the open sizes of the first input that has any, and of the others
	integer       float64
	positive      bool // the noise is from 0 to 1
}

// guessedSizes are by the most open axes of an input: none, those of sound or text, of a picture, and of a volume.
// A state may leave its batch open on any axis, and needs 1.
var guessedSizes = [][]int{{0}, {256, 512, 16000, 1}, {256, 224, 32, 48, 512, 1}, {64}}

// firstRun runs the network on the first guess that it takes.
func (b *Bench) firstRun(ctx context.Context) (err error) {
	given, err := match(b.network.Inputs, b.Inputs)
	if err != nil {
		return err
	}
	open, guesses := b.guesses(given)
	var failure error
	for _, b.guess = range guesses {
		if b.inputs, err = b.makeInputs(); err != nil {
			return err
		}
		if _, err = b.runInputs(ctx, &b.first); err == nil {
			break
		} else if ctx.Err() != nil || errors.Is(err, network.ErrUnsupported) {
			return err
		}
		failure = cmp.Or(failure, err)
	}
	switch {
	case err != nil && open != nil:
		return fmt.Errorf("%w; the model takes none of the sizes that were tried: %w", needsSizes(open[0]), failure)
	case err != nil:
		return failure
	case open != nil:
		b.guessed = fmt.Sprintf("the model leaves sizes open, so it ran on %v; give others with --input", describe(b.network.Inputs, b.inputs))
	}
	if b.madeUp() && slices.ContainsFunc(b.outputs, hasNaN) {
		b.guess.positive = true
		_, err = b.prepare(ctx)
	}
	return err
}

// guesses returns the inputs with sizes to guess, and what is worth trying.
func (b *Bench) guesses(given []Input) (open []graph.Declaration, guesses []guess) {
	integers, mostAxes := []float64{1}, 0
	for i, in := range b.network.Inputs {
		if given[i].File == "" && given[i].Element == nil && network.Field(in.DType) == "Int64" {
			integers = []float64{1, 0} // 1 is a useful count or mask, but only 0 is always a valid index
		}
		if axes := count(b.sizes(in, given[i].Dims), network.Open); given[i].File == "" && axes > 0 {
			open, mostAxes = append(open, in), max(mostAxes, axes)
		}
	}
	for _, integer := range integers {
		for _, size := range guessedSizes[min(mostAxes, len(guessedSizes)-1)] {
			guesses = append(guesses, guess{first: size, others: size, integer: integer})
			if len(open) > 1 {
				guesses = append(guesses, guess{first: size, others: 1, integer: integer})
			}
		}
	}
	return open, guesses
}

// fill gives each open size that of an axis with the same name, or else the guess.
func (g guess) fill(declared []graph.Declaration, tensors []network.Tensor) {
	named := map[graph.Dimension]int{}
	note := func(i int) {
		for axis, dim := range declared[i].Dims[:min(len(declared[i].Dims), len(tensors[i].Shape))] {
			if size := tensors[i].Shape[axis]; size != network.Open && dim.String() != (graph.Dimension{}).String() {
				named[dim] = size
			}
		}
	}
	for i := range declared {
		note(i)
	}
	size := g.first
	for i, in := range declared {
		if sizes := tensors[i].Shape; slices.Contains(sizes, network.Open) {
			for axis, dim := range in.Dims {
				if sizes[axis] == network.Open {
					sizes[axis] = cmp.Or(named[dim], size)
				}
			}
			note(i)
			size = g.others
		}
	}
}

func count(sizes []int, size int) int {
	return len(slices.DeleteFunc(slices.Clone(sizes), func(other int) bool { return other != size }))
}

// madeUp reports whether any input is noise that the caller has no say in.
func (b *Bench) madeUp() bool {
	given := slices.DeleteFunc(slices.Clone(b.Inputs), func(in Input) bool { return in.File == "" && in.Element == nil })
	return len(given) < len(b.network.Inputs)
}

func needsSizes(in graph.Declaration) error {
	return fmt.Errorf("input %s has an open size; give it with --input %.100s=%s",
		graph.Quote(in.Name), text.Line(in.Name), cmp.Or(graph.FormatDims(in.Dims), "SIZES"))
}
