package cli

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/worker/torch"
	"github.com/convtune/convtune/model/export"
	"github.com/convtune/convtune/profile"
)

func (a *app) exportCommand() *cobra.Command {
	var (
		shapes  shapeFlags
		options export.Options
	)
	cmd := &cobra.Command{
		Use:   "export [SHAPES...]",
		Short: "Write the model as code or a model file, or the timings as a table",
		Long: `Write the profile's decision tree as one file that needs nothing of convtune:

  go, c, python  functions from a shape to its best backend, and to a ranking
  torch          a Python module whose optimize(model) patches a PyTorch model
  json           the model file
  csv            the profile's timing table

Code also gets every pin, and the measured answers for SHAPES, where they differ
from the tree's. A timing table is limited to SHAPES.`,
		Example: `  convtune export --format go --package dispatch -o dispatch.go
  convtune export net:resnet50 --format c --package mylib -o dispatch.h
  convtune export net:resnet50 --format torch -o tuned.py
  convtune export --format csv -o timings.csv`,
	}
	shapes.register(cmd)
	format := formatFlag(cmd, append(export.Formats(), "json", "csv")...)
	backends := backendsFlag(cmd, "export only these `NAMES` or families, such as gemm or gemm:mr=4")
	cmd.Flags().StringVar(&options.Package, "package", "dispatch", "the Go package's `NAME`, or the prefix of C's identifiers")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *format == "json" && len(args) > 0 {
			return usagef("a model file holds no answers for SHAPES; leave them out, or export code")
		}
		if err := options.Check(); err != nil {
			return usagef("%v", err)
		}
		r, err := a.shownResolver()
		if err != nil {
			return err
		}
		shapes.operator, shapes.forTorchExport = r.Profile.Operator, *format == "torch"
		layers, err := shapes.load(a, cmd, args)
		if err != nil {
			return err
		}
		wanted := make([]profile.Shape, len(layers))
		for i, layer := range layers {
			wanted[i] = layer.Key()
		}
		if *format == "csv" {
			return a.exportTimings(wanted, *backends)
		}
		return a.exportModel(r, *format, wanted, *backends, options)
	}
	return cmd
}

func (a *app) exportModel(r *resolve.Resolver, format string, shapes []profile.Shape, backends resolve.Backends, options export.Options) error {
	r.Backends = backends
	e, err := r.Export()
	if err != nil {
		return err
	}
	var text []byte
	if format == "json" {
		r.ForFile(&e)
		text, err = e.Model.MarshalJSON()
	} else {
		r.ForCode(&e, shapes, func(backend string) bool { return format != "torch" || slices.Contains(torch.Backends, backend) })
		options.Profile, options.Doubts, options.ShapeAnswers, options.Backends = e.Profile, e.Doubts, e.Answers, e.Backends
		text, err = export.Code(format, e.Model, options)
	}
	a.warnAll(e.Warnings)
	if err != nil {
		return fmt.Errorf("profile %s: %w", e.Profile, err)
	}
	return a.send(bytes.NewReader(text))
}

func (a *app) exportTimings(shapes []profile.Shape, backends resolve.Backends) error {
	p, err := a.storedProfile()
	if err != nil {
		return err
	}
	samples, warnings := resolve.ExportSamples(p, shapes)
	narrowed, samples, err := backends.Restrict(p.Profile, samples)
	if err != nil {
		return err
	}
	a.warnAll(warnings)
	return a.write(func(w io.Writer) error { return formats.WriteTable(w, narrowed, samples) })
}
