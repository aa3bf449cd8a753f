package formats

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/graph"
	"github.com/convtune/convtune/profile"
)

// Options supply what a file of shapes cannot say itself.
type Options struct {
	Transposed bool             // benchdnn descriptors are deconvolutions
	Inputs     map[string][]int // sizes of a model's inputs by name; "" names the only one
	Warn       func(string)
}

// ReadShapes reads a file of shapes in any format. A list or a table gives one
// layer a row, in order. A model or a log gives one for each distinct shape.
func ReadShapes(name string, r io.Reader, opts Options) (Source, error) {
	o := origin{name, opts.Warn}
	source, err := readShapes(o, r, opts)
	if err != nil {
		return nil, o.wrap(err)
	}
	return func(batch int) ([]profile.Layer, error) {
		layers, err := source(batch)
		return layers, o.wrap(err)
	}, nil
}

func readShapes(o origin, file io.Reader, opts Options) (Source, error) {
	r := bufio.NewReader(file)
	start, err := r.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if graph.Detect(start) {
		model, err := graph.Read(r, file)
		return modelSource(o, model, opts.Inputs), err
	}
	t, err := openText(r)
	if err != nil {
		return nil, err
	}
	if isFindDB(t) {
		return readFindDBShapes(o, t)
	}
	if h := findHeader(t.head); h != nil && !slices.ContainsFunc(t.head, isLogRecord) {
		return readSheetShapes(o, t, h)
	}
	return readListOrLog(o, t, opts.Transposed)
}

func readFindDBShapes(o origin, t *text) (Source, error) {
	table, err := readFindDB(o, t, profile.Float32, conv.NCHW)
	layers := make([]profile.Layer, len(table.Samples))
	for i, s := range table.Samples {
		layers[i] = profile.Layer{Shape: s.Shape, Count: 1}
	}
	return rowSource(layers...), err
}

func readSheetShapes(o origin, t *text, h *header) (Source, error) {
	s, err := openSheet(o, t, h)
	if err != nil {
		return nil, err
	}
	var layers []profile.Layer
	err = s.each(func(layer profile.Layer, _ []string) error {
		layer.Count = max(layer.Count, 1)
		layers = append(layers, layer)
		return nil
	})
	return rowSource(layers...), err
}

// readListOrLog reads the text both ways at once, since a log's first record
// may follow any amount of other output. It is a log if it has records and is
// not a valid list.
func readListOrLog(o origin, t *text, transposed bool) (Source, error) {
	shapes := list{bench: benchdnnState{transposed: transposed}}
	runs := runLog{network: o.stem()}
	var listErr error
	for number, line := range t.lines() {
		if listErr == nil {
			listErr = shapes.addLine(number, line)
		}
		if err := runs.addLine(number, line); err != nil {
			return nil, err
		}
		if len(shapes.layers) == maxRows && listErr != nil {
			break
		}
	}
	if err := t.err(); err != nil {
		return nil, err
	}
	listErr = cmp.Or(listErr, shapes.finish())
	switch {
	case runs.found && (listErr != nil || len(shapes.layers) == 0):
		return networkSource(runs.layers), runs.finish(o)
	case listErr != nil:
		return nil, listErr
	}
	return rowSource(shapes.layers...), shapes.skipped.report(o, len(shapes.layers))
}
