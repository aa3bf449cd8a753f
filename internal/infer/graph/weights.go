package graph

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"unsafe"

	"github.com/x448/float16"
	"golang.org/x/sys/cpu"

	"github.com/convtune/convtune/internal/cpu/vector"
	"github.com/convtune/convtune/internal/infer/memory"
)

// ReadWeights gives the model's numeric tensors their elements. It reads them from the
// model's file, or from files in the folder, if that is not "". They may take up
// to limit bytes.
func (m *Model) ReadWeights(file *io.SectionReader, folder string, limit int) error {
	total := 0
	for _, s := range m.tensors {
		if s.Err != nil {
			return s.Err
		}
		if total += s.Bytes(); total > limit {
			return memory.Exceeded("its weights", limit)
		}
	}
	for _, s := range m.tensors {
		var err error
		switch {
		case s.Words != nil, s.DType.Bits() == 0: // such as strings, which a model may keep but not use
		case s.external != "":
			err = s.readExternal(folder)
		case s.inline != nil:
			err = s.decode(bytes.NewReader(s.inline), int64(len(s.inline)))
		default:
			err = s.read(file)
		}
		if err != nil {
			return fmt.Errorf("cannot read the tensor %s: %w", Quote(s.name), err)
		}
	}
	m.tensors = nil
	return nil
}

func (s *storedTensor) readExternal(folder string) error {
	if folder == "" {
		return fmt.Errorf("it is in the file %s, so the model must be loaded from its path", Quote(s.external))
	}
	// A root refuses a path that leaves it, through a link too.
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	path := filepath.FromSlash(s.external)
	info, err := root.Stat(path)
	if err != nil {
		return fmt.Errorf("it needs the file %s inside the model's folder: %w", Quote(s.external), errors.Unwrap(err))
	}
	if !info.Mode().IsRegular() { // opening a pipe would hang
		return fmt.Errorf("%s is not a plain file", Quote(s.external))
	}
	file, err := root.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if s.length == 0 {
		s.length = s.rawBytes()
	}
	return s.read(io.NewSectionReader(file, 0, info.Size()))
}

func (s *storedTensor) rawBytes() int64 { return int64(s.Size()*s.DType.Bits()+7) / 8 }

func (s *storedTensor) read(file *io.SectionReader) error {
	if s.offset+s.length > file.Size() {
		return errors.New("it lies beyond the end of its file")
	}
	return s.decode(io.NewSectionReader(file, s.offset, s.length), s.length)
}

// decode sets the elements from a reader of so many bytes.
func (s *storedTensor) decode(r io.Reader, length int64) (err error) {
	width := max(s.DType.Bits()/8, 1) // of a number in the file, which may hold two elements
	wrong := func() error {
		return fmt.Errorf("its data is not that of %s elements of %v", FormatDims(s.Dims), s.DType)
	}
	if s.DType.Bits() == 0 || s.varints && length < s.rawBytes()/int64(width) || !s.varints && length != s.rawBytes() {
		return wrong()
	}
	if err := memory.Check(s.Bytes()); err != nil {
		return err
	}
	a := vector.NewArray(s.Type, s.Dims)
	if !s.varints && width == s.Type.Bytes() && s.DType != Float64 && !cpu.IsBigEndian { // the file's bytes are the array's
		_, err = io.ReadFull(r, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(a.Words))), length))
	} else if err = s.convert(a, bufio.NewReaderSize(r, int(min(length, 1<<16))), width); errors.Is(err, io.EOF) {
		err = wrong()
	}
	if err == nil {
		s.Words = a.Words
	}
	return err
}

// convert fails with io.EOF if there are too few numbers or too many.
func (s *storedTensor) convert(a vector.Array, r *bufio.Reader, width int) (err error) {
	var bits uint64
	for i := range a.Size() {
		switch {
		case s.DType.Bits() == 4 && i%2 == 1:
			bits >>= 4
		case s.varints:
			bits, err = binary.ReadUvarint(r)
		default:
			bits = 0
			for j := 0; j < width && err == nil; j++ {
				var next byte
				next, err = r.ReadByte()
				bits |= uint64(next) << (8 * j)
			}
		}
		switch {
		case err != nil:
			return err
		case a.Type == vector.Float32:
			a.Words[i] = s.DType.toFloat32(bits)
		case a.Type == vector.Int64:
			vector.As[int64](a.Words)[i] = s.DType.Wrap(int64(bits))
		default:
			vector.As[float64](a.Words)[i] = math.Float64frombits(bits)
		}
	}
	if _, err := r.ReadByte(); err == nil {
		return io.EOF
	}
	return nil
}

func (dtype DType) toFloat32(bits uint64) float32 {
	switch dtype {
	case Float32:
		return math.Float32frombits(uint32(bits))
	case Float16:
		return float16.Frombits(uint16(bits)).Float32()
	case BFloat16:
		return math.Float32frombits(uint32(bits) << 16)
	case Float64:
		return float32(math.Float64frombits(bits))
	case Bool:
		return float32(min(bits, 1))
	}
	return float32(dtype.Wrap(int64(bits)))
}
