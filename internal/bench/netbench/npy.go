package netbench

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/network"
	"github.com/convtune/convtune/internal/text"
)

const npyMagic = "\x93NUMPY\x01\x00" // later versions are for records, which no network takes

var npyHeader = regexp.MustCompile(`^\{'descr': '([<>|])(\w+)', 'fortran_order': (True|False), 'shape': \(([\d, ]*)\)[, ]*\} *\n$`)

var dtypeNames = map[string]string{
	"b1": "bool", "u1": "uint8", "u2": "uint16", "i1": "int8", "i2": "int16", "i4": "int32", "i8": "int64", "f2": "float16", "f4": "float32", "f8": "float64",
}

// array is a .npy file, read as far as its elements.
type array struct {
	io.Reader
	byteOrder binary.ByteOrder
	dtype     string
	fortran   bool
	dims      []int
}

func openArray(r io.Reader) (a array, err error) {
	var start struct {
		Magic  [len(npyMagic)]byte
		Length uint16
	}
	err = binary.Read(r, binary.LittleEndian, &start)
	header := make([]byte, start.Length)
	if err == nil {
		_, err = io.ReadFull(r, header)
	}
	match := npyHeader.FindStringSubmatch(string(header))
	if err != nil || string(start.Magic[:]) != npyMagic || match == nil {
		return a, errors.New("it is not an array of numbers from numpy.save")
	}
	a = array{Reader: r, byteOrder: binary.LittleEndian, dtype: match[2], fortran: match[3] == "True"}
	if match[1] == ">" {
		a.byteOrder = binary.BigEndian
	}
	for text := range strings.FieldsSeq(strings.ReplaceAll(match[4], ",", " ")) {
		size, _ := strconv.Atoi(text) // digits can only overflow, which gives a size past the limit
		a.dims = append(a.dims, size)
	}
	if !graph.ValidDims(a.dims) || 4*vector.Size(a.dims) > network.MaxBytes {
		return a, fmt.Errorf("it is past the limit of %s", text.Bytes(network.MaxBytes))
	}
	return a, nil
}

// readArray reads a .npy file as a tensor of the given dtype. It takes NumPy's
// default widths too, but does not turn integers into floats: pixels need scaling first.
func readArray(path string, dtype graph.DType) (t network.Tensor, err error) {
	file, err := os.Open(path)
	if err != nil {
		return t, err
	}
	defer file.Close()
	a, err := openArray(file)
	t.Shape = a.dims
	switch floats := dtype == graph.Float32; {
	case err != nil:
	case a.dtype == "f4" && floats:
		t.Float32, err = readElements(a, func(x float32) float32 { return x })
	case a.dtype == "f8" && floats:
		t.Float32, err = readElements(a, func(x float64) float32 { return float32(x) })
	case a.dtype == "b1" && dtype == graph.Bool:
		t.Bool, err = readElements(a, func(b bool) bool { return b })
	case a.dtype == "i8" && !floats && dtype != graph.Bool:
		t.Int64, err = readElements(a, func(i int64) int64 { return i })
	case a.dtype == "i4" && !floats && dtype != graph.Bool:
		t.Int64, err = readElements(a, func(i int32) int64 { return int64(i) })
	default:
		err = fmt.Errorf("its dtype is %.20s, but the model takes %v; convert it, and scale it if it has pixels", cmp.Or(dtypeNames[a.dtype], a.dtype), dtype)
	}
	if err != nil {
		return t, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// readElements returns them in row-major order, whichever the file has.
func readElements[From, To any](a array, convert func(From) To) ([]To, error) {
	size := vector.Size(a.dims) * binary.Size(new(From))
	raw, err := io.ReadAll(io.LimitReader(a, int64(size)))
	if err != nil || len(raw) < size {
		return nil, cmp.Or(err, errors.New("it is truncated"))
	}
	stored, order := make([]From, vector.Size(a.dims)), vector.RowMajor(len(a.dims))
	if _, err := binary.Decode(raw, a.byteOrder, stored); err != nil {
		return nil, err
	}
	if a.fortran {
		slices.Reverse(order)
	}
	strides, elements := vector.Dense(0, a.dims, order).Strides, make([]To, len(stored))
	for i := range elements {
		at, rest := 0, i
		for axis, d := range slices.Backward(a.dims) {
			at, rest = at+rest%d*strides[axis], rest/d
		}
		elements[i] = convert(stored[at])
	}
	return elements, nil
}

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
	file := binary.LittleEndian.AppendUint16([]byte(npyMagic), length)
	file, err := binary.Append(fmt.Appendf(file, "%-*s\n", length-1, header+"), }"), binary.LittleEndian, elements)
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
		stem := fmt.Sprintf("%.60s", unsafeInNames.ReplaceAllString(out.Name, "_"))
		for slices.ContainsFunc(files, func(file string) bool { return strings.EqualFold(filepath.Base(file), stem+".npy") }) ||
			stem != out.Name && slices.ContainsFunc(b.network.Outputs, func(other graph.Declaration) bool { return strings.EqualFold(other.Name, stem) }) {
			stem += "_"
		}
		if files = append(files, filepath.Join(folder, stem+".npy")); slices.ContainsFunc(b.Inputs, func(in Input) bool { return text.SameFile(in.File, files[i]) }) {
			return nil, fmt.Errorf("saving %s would overwrite an input", files[i])
		}
		if err := writeArray(files[i], b.outputs[i]); err != nil {
			return nil, err
		}
	}
	return files, nil
}
