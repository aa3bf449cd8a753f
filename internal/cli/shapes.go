package cli

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/profile"
)

const maxFuzz = 1_000_000

func (a *app) shapesCommand() *cobra.Command {
	var (
		shapes shapeFlags
		fuzz   int
		seed   uint64
		bounds string
	)
	cmd := &cobra.Command{
		Use:   "shapes [SHAPES...]",
		Short: "List the distinct shapes of a network or file, or fuzzed ones",
		Long: `List distinct shapes with their counts.

Each of SHAPES is a literal shape, a file, - for standard input, net:NAME or
torch:MODULE:FUNCTION. A file may be an ONNX model, a list of literals, a CSV
table, a benchdnn file, or a log of oneDNN or MIOpen.

The embedded networks are ` + strings.Join(fuzzer.Networks(), ", ") + ".",
		Example: `  convtune shapes net:resnet50
  convtune shapes model.onnx --input images=1x3x640x640 --format csv
  ONEDNN_VERBOSE=1 python infer.py | convtune shapes -
  convtune shapes --fuzz 100 --seed 7 --bounds n=1,k=..5`,
	}
	shapes.register(cmd)
	format := formatFlag(cmd, "table", "csv", "json")
	flags := cmd.Flags()
	flags.IntVar(&fuzz, "fuzz", 0, "add `N` distinct fuzzed shapes")
	flags.Uint64Var(&seed, "seed", 1, "the fuzzer's seed")
	flags.StringVar(&bounds, "bounds", "", "limit fuzzed shapes to `RANGES`, such as n=1,c=16..512,k=..5")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case flags.Changed("fuzz") && (fuzz < 1 || fuzz > maxFuzz):
			return usagef("--fuzz is %d, but must be from 1 to %d", fuzz, maxFuzz)
		case fuzz == 0 && len(args) == 0:
			return usagef("name some SHAPES, such as net:resnet50, or ask for --fuzz N")
		case fuzz == 0 && (flags.Changed("seed") || flags.Changed("bounds")):
			return usagef("--seed and --bounds need --fuzz N")
		case len(args) == 0 && flags.Changed("batch"):
			return usagef("--batch is for SHAPES; set the batch of fuzzed shapes with --bounds n=N")
		}
		if a.namedOperator() != nil {
			p, err := a.storedProfile()
			if err != nil {
				return fmt.Errorf("only a stored profile says what the operator's fields are, but %w", err)
			}
			shapes.operator = p.Operator
		}
		op := operator.For(shapes.operator)
		f, err := op.Fuzzer(seed, bounds)
		if err != nil {
			return usagef("--bounds: %w", err)
		}
		layers, err := shapes.load(a, cmd, args)
		if err != nil {
			return err
		}
		for range fuzz {
			s, err := f.Next()
			if err != nil {
				return err
			}
			layers = append(layers, profile.Layer{Count: 1}.For(s))
		}
		layers = formats.Distinct(layers)
		if *format == "csv" {
			return a.write(func(w io.Writer) error { return formats.WriteLayers(w, shapes.operator, layers) })
		}
		return a.writeResult(*format, layers, layerTable(op, layers))
	}
	return cmd
}

func layerTable(op operator.Operator, layers []profile.Layer) table {
	t, format, scale := table{header: []string{"shape", "count", "mflop"}}, "%.1f", 2e-6
	if op != operator.Conv {
		t.header[2], format, scale = "work", "%.0f", 1
	}
	if slices.ContainsFunc(layers, func(l profile.Layer) bool { return l.Names != nil }) {
		t.header = append(t.header, "layers")
	}
	for _, l := range layers {
		names := strings.Join(l.Names[:min(len(l.Names), 1)], "")
		if len(l.Names) > 1 {
			names += fmt.Sprintf(" and %d more", len(l.Names)-1)
		}
		row := []string{l.Key().String(), strconv.Itoa(l.Count), fmt.Sprintf(format, scale*op.Work(l.Key())), names}
		t.rows = append(t.rows, row[:len(t.header)])
	}
	return t
}
