package netbench

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"codeberg.org/sbinet/npyio/npy"

	"github.com/convtune/convtune/internal/graph"
	"github.com/convtune/convtune/internal/network"
	"github.com/convtune/convtune/internal/plain"
	"github.com/convtune/convtune/internal/vector"
)

// readArray reads a .npy file as a tensor of the given dtype. It takes NumPy's
// default widths too, but does not turn integers into floats: pixels need scaling first.
func readArray(path string, kind graph.Kind) (t network.Tensor, err error) {
	file, err := os.Open(path)
	if err != nil {
		return t, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return t, err
	}
	r, err := npy.NewReader(bufio.NewReader(file))
	if err != nil {
		return t, fmt.Errorf("%s is not a file from numpy.save: %w", path, err)
	}
	t.Shape = r.Header.Descr.Shape
	switch dtype, floats := strings.Trim(r.Header.Descr.Type, "'<>|="), kind == graph.Float32; {
	case !graph.ValidDims(t.Shape) || 4*vector.Size(t.Shape) > network.MaxBytes:
		err = fmt.Errorf("it is past the limit of %s", plain.Bytes(network.MaxBytes))
	case int64(vector.Size(t.Shape)) > info.Size():
		err = errors.New("it is cut short")
	case dtype == "f4" && floats:
		t.Float32, err = readElements(r, func(x float32) float32 { return x })
	case dtype == "f8" && floats:
		t.Float32, err = readElements(r, func(x float64) float32 { return float32(x) })
	case dtype == "b1" && kind == graph.Bool:
		t.Bool, err = readElements(r, func(b bool) bool { return b })
	case dtype == "i8" && !floats && kind != graph.Bool:
		t.Int64, err = readElements(r, func(i int64) int64 { return i })
	case dtype == "i4" && !floats && kind != graph.Bool:
		t.Int64, err = readElements(r, func(i int32) int64 { return int64(i) })
	default:
		err = fmt.Errorf("its dtype is %.20q, but the model takes %v", dtype, kind)
	}
	if err != nil {
		return t, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// readElements returns them in row-major order, whichever the file has.
func readElements[From, To any](r *npy.Reader, convert func(From) To) ([]To, error) {
	var stored []From
	if err := r.Read(&stored); err != nil {
		return nil, err
	}
	dims, order := r.Header.Descr.Shape, vector.RowMajor(len(r.Header.Descr.Shape))
	if r.Header.Descr.Fortran {
		slices.Reverse(order)
	}
	strides, elements := vector.Dense(0, dims, order).Strides, make([]To, vector.Size(dims))
	for i := range elements {
		at, rest := 0, i
		for axis, d := range slices.Backward(dims) {
			at, rest = at+rest%d*strides[axis], rest/d
		}
		elements[i] = convert(stored[at])
	}
	return elements, nil
}

// writeArray writes its own header, as the library cannot give a slice a shape.
func writeArray(path string, t network.Tensor) error {
	dtype, elements := "<f4", any(t.Float32)
	switch {
	case t.Int64 != nil:
		dtype, elements = "<i8", t.Int64
	case t.Bool != nil:
		dtype, elements = "|b1", t.Bool
	}
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (", dtype)
	for _, d := range t.Shape {
		header += fmt.Sprint(d, ", ")
	}
	const length = 512 - 10 // fits any shape, and aligns the data
	file := binary.LittleEndian.AppendUint16(append(npy.Magic[:], 1, 0), length)
	file, err := binary.Append(fmt.Appendf(file, "%-*s\n", length-1, header+")}"), binary.LittleEndian, elements)
	if err != nil {
		return err
	}
	return os.WriteFile(path, file, 0o666)
}

var unsafeInNames = regexp.MustCompile(`^[.-]|[^\pL\pN._-]`)

// Save writes each output to NAME.npy in a folder, which it creates. It returns the files.
func (b *Bench) Save(folder string) (files []string, err error) {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, err
	}
	for i, out := range b.network.Outputs {
		stem := filepath.Join(folder, fmt.Sprintf("%.60s", unsafeInNames.ReplaceAllString(out.Name, "_")))
		for slices.ContainsFunc(files, func(file string) bool { return strings.EqualFold(file, stem+".npy") }) {
			stem += "_"
		}
		if files = append(files, stem+".npy"); slices.ContainsFunc(b.Inputs, func(in Input) bool { return plain.SameFile(in.File, files[i]) }) {
			return nil, fmt.Errorf("saving %s would overwrite an input", files[i])
		}
		if err := writeArray(files[i], b.outputs[i]); err != nil {
			return nil, err
		}
	}
	return files, nil
}
