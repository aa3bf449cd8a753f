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

	"github.com/x448/float16"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/graph"
	"github.com/convtune/convtune/internal/infer/network"
	"github.com/convtune/convtune/internal/text"
)

const npyMagic = "\x93NUMPY\x01\x00" // later versions are for records, which no network takes

var npyHeader = regexp.MustCompile(`^\{'descr': '([<>|])(\w+)', 'fortran_order': (True|False), 'shape': \(([\d, ]*)\)[, ]*\} *\n$`)

var dtypes = map[string]graph.DType{
	"b1": graph.Bool, "f2": graph.Float16, "f4": graph.Float32, "f8": graph.Float64,
	"i1": graph.Int8, "i2": graph.Int16, "i4": graph.Int32, "i8": graph.Int64,
	"u1": graph.Uint8, "u2": graph.Uint16, "u4": graph.Uint32, "u8": graph.Uint64,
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

// readInput reads a .npy file for an input. It takes other widths than the model's, but does not
// turn integers into floats: pixels need scaling first.
func readInput(path string, wanted graph.DType) (network.Tensor, error) {
	t, dtype, err := readArray(path)
	if err == nil && network.Field(dtype) != network.Field(wanted) {
		err = fmt.Errorf("%s: its dtype is %v, but the model takes %v; convert it, and scale it if it has pixels", path, dtype, wanted)
	}
	return t, err
}

func readArray(path string) (t network.Tensor, dtype graph.DType, err error) {
	file, err := os.Open(path)
	if err != nil {
		return t, 0, err
	}
	defer file.Close()
	a, err := openArray(file)
	if err == nil {
		t, err = a.read()
	}
	if err != nil {
		return t, 0, fmt.Errorf("%s: %w", path, err)
	}
	return t, dtypes[a.dtype], nil
}

func (a array) read() (t network.Tensor, err error) {
	switch t.Shape = a.dims; dtypes[a.dtype] {
	case graph.Bool:
		t.Bool, err = readElements(a, func(b bool) bool { return b })
	case graph.Uint8:
		t.Uint8, err = readElements(a, func(i uint8) uint8 { return i })
	case graph.Float16:
		t.Float32, err = readElements(a, float16.Float16.Float32)
	case graph.Float32:
		t.Float32, err = readElements(a, func(x float32) float32 { return x })
	case graph.Float64:
		t.Float32, err = readElements(a, func(x float64) float32 { return float32(x) })
	case graph.Int8:
		t.Int64, err = readIntegers[int8](a)
	case graph.Int16:
		t.Int64, err = readIntegers[int16](a)
	case graph.Uint16:
		t.Int64, err = readIntegers[uint16](a)
	case graph.Int32:
		t.Int64, err = readIntegers[int32](a)
	case graph.Uint32:
		t.Int64, err = readIntegers[uint32](a)
	case graph.Int64, graph.Uint64:
		t.Int64, err = readIntegers[int64](a)
	default:
		err = fmt.Errorf("its dtype is %.20s, which no model takes", a.dtype)
	}
	return t, err
}

func readIntegers[T int8 | int16 | uint16 | int32 | uint32 | int64](a array) ([]int64, error) {
	return readElements(a, func(i T) int64 { return int64(i) })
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
	case t.Uint8 != nil:
		dtype, elements = "|u1", t.Uint8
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
