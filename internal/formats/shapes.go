package formats

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/profile"
)

// Options supply what a file of shapes cannot say itself.
type Options struct {
	Transposed bool             // benchdnn descriptors are deconvolutions
	Inputs     map[string][]int // sizes of a model's inputs by name; "" names the only one
	// Settings are the command's. Records of another pass are skipped, and other
	// settings that differ from these bring a warning.
	Settings Settings
	Operator *profile.Operator // nil for convolution; it may lack its fields
	Warn     func(string)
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
	if opts.Operator == nil && graph.Detect(start) {
		model, err := graph.Read(r, file)
		return modelSource(o, model, opts), err
	}
	t, err := openText(r, shapeFormats)
	if err != nil {
		return nil, err
	}
	if opts.Operator == nil && isFindDB(t) {
		return readFindDBShapes(o, t, opts.Settings)
	}
	if h := findHeader(t.head, opts.Operator); h != nil && !slices.ContainsFunc(t.head, isLogRecord) {
		return readSheetShapes(o, t, h, opts.Settings)
	}
	if opts.Operator != nil {
		return readFieldList(t, opts.Operator)
	}
	return readListOrLog(o, t, opts)
}

func readSheetShapes(o origin, t *textReader, h *header, wanted Settings) (Source, error) {
	h.shapesOnly = true
	if err := h.mapColumns(t.head); err != nil {
		return nil, atLine(h.line, err)
	}
	if h.has(colBackend) && h.chooseTimes(TimingOptions{Settings: wanted}) != nil { // it has no times, so its rows are layers
		h.ignored = append(h.ignored, h.index[colBackend])
	}
	s := openSheet(o, t, h, wanted)
	rows, seen := layerList{usage: new(usage)}, shapeIndex{}
	err := s.each(func(layer profile.Layer, stated Settings, _ []string) error {
		if s.note(stated, 1); h.rowPerBackend {
			if _, isNew := seen.number(layer.Key(), layer.Network); !isNew {
				return nil
			}
		}
		layer.Count = max(layer.Count, 1)
		return rows.add(layer)
	})
	if err != nil {
		return nil, err
	}
	return rowSource(rows.all()), s.report(o, len(rows.layers))
}

// readListOrLog reads the text every way at once, since a log's first record
// may follow any amount of other output. It is a log if it has records and is
// not a valid list.
func readListOrLog(o origin, t *textReader, opts Options) (Source, error) {
	used := new(usage)
	shapes, runs := newList(opts, used), newRunLog(opts.Settings, used)
	output := benchdnnOutput{newList(opts, used), newList(opts, used)}
	shapes.bench.script = slices.ContainsFunc(t.head, isCommand)
	var listErr error
	for number, line := range t.lines() {
		if listErr == nil {
			listErr = shapes.addLine(number, line)
		}
		if err := cmp.Or(runs.addLine(number, line), output.addLine(number, line)); err != nil {
			return nil, err
		}
		if listErr != nil && shapes.rows.full != nil {
			return nil, listErr
		}
	}
	if err := t.err(); err != nil {
		return nil, err
	}
	if listErr == nil {
		listErr = shapes.finish()
	}
	result := &shapes
	switch isList := listErr == nil && len(shapes.rows.layers) > 0; {
	case !isList && runs.found && (len(runs.runs) > 0 || output.problems() == nil):
		if shapes.bench.script && runs.commands {
			o.warnf("only the MIOpenDriver commands are read; put the benchdnn commands in a file of their own")
		}
		return runs.source(o)
	case !isList && output.problems() != nil:
		result = output.problems()
	case listErr != nil && len(shapes.rows.layers) == 0 && !shapes.bench.script && isUnknownFormat(t, listErr):
		i := max(slices.IndexFunc(t.head, func(line string) bool { return strings.TrimSpace(line) != "" && !isComment(line) }), 0)
		return nil, unrecognised(fmt.Sprintf("line %d starts %.40q", i+1, t.head[i]), shapeFormats)
	case listErr != nil:
		return nil, listErr
	}
	return rowSource(result.rows.all()), result.report(o, len(result.rows.layers))
}

// isUnknownFormat tells another kind of file from a list whose first shape is mistyped.
func isUnknownFormat(t *textReader, listErr error) bool {
	_, noShape := errors.AsType[errNoShape](listErr)
	return noShape && !slices.ContainsFunc(t.head, func(line string) bool {
		_, err := parseLiteral(line, false)
		return err == nil
	})
}
