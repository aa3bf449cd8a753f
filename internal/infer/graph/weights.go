package graph

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/convtune/convtune/internal/text"
)

// ReadWeights gives every tensor of the model its elements. It reads them from the
// model's file, or from files in the folder, if that is not "". They may take up
// to limit bytes.
func (m *Model) ReadWeights(file *io.SectionReader, folder string, limit int) error {
	total := 0
	for _, s := range m.tensors {
		if s.err != nil {
			return s.err
		}
		if total += 4 * s.Size(); total > limit {
			return fmt.Errorf("its weights would take more than the limit of %s", text.Bytes(limit))
		}
	}
	for _, s := range m.tensors {
		var err error
		switch {
		case s.Known() || s.Data != nil:
		case s.external != "":
			err = s.readExternal(folder)
		default:
			err = s.read(file)
		}
		if err != nil {
			return fmt.Errorf("cannot read the tensor %s: %w", Quote(s.name), err)
		}
	}
	return nil
}

func (s storedTensor) readExternal(folder string) error {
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
		s.length = s.bytes()
	}
	return s.read(io.NewSectionReader(file, 0, info.Size()))
}

func (s storedTensor) bytes() int64 { return int64(s.Size() * elementBytes[s.DType]) }

func (s storedTensor) read(file *io.SectionReader) error {
	if !s.DType.isReadable() || s.length != s.bytes() {
		return fmt.Errorf("its data is not that of %s elements of %v", FormatDims(s.Dims), s.DType)
	}
	if s.offset+s.length > file.Size() {
		return errors.New("it lies beyond the end of its file")
	}
	const chunkSize = 1 << 14 // stays in the cache
	width := elementBytes[s.DType]
	s.Data = make([]float32, s.Size())
	r, buffer := io.NewSectionReader(file, s.offset, s.length), make([]byte, min(s.Size(), chunkSize)*width)
	for chunk := range slices.Chunk(s.Data, chunkSize) {
		raw := buffer[:len(chunk)*width]
		if _, err := io.ReadFull(r, raw); err != nil {
			return err
		}
		if s.DType != Float32 {
			copy(chunk, toFloat32s(s.DType.decode(raw)))
		} else if _, err := binary.Decode(raw, binary.LittleEndian, chunk); err != nil {
			return err
		}
	}
	if s.Size() <= MaxValues {
		s.Values = s.DType.decode(buffer)
	}
	return nil
}
