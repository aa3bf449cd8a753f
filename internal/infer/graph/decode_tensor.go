package graph

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/convtune/convtune/internal/cpu/vector"
)

// storedTensor is a tensor of the file, and where its elements lie.
type storedTensor struct {
	*Tensor
	name    string
	varints bool // the elements are, rather than little-endian

	inline         []byte // holds them if they are few, or were written one to a field
	external       string // a file beside the model, or "" for the model's own
	offset, length int64  // an external length may be left out
}

func (d *decoder) tensor(message field) (name string, t *Tensor) {
	var dims []int
	var dtype DType
	var s storedTensor
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			dims = d.ints(dims, f)
		case 2:
			dtype = DType(f.value)
		case 4, 5, 7, 9, 10, 11:
			d.elements(f, &s)
		case 8:
			s.name = d.name(f)
		case 13:
			d.externalData(f, &s)
		}
	}
	d.keep(fieldCost)
	if s.Tensor = stored(s.name, dims, dtype); s.Err == nil && s.external == "" && s.Size() <= MaxValues {
		d.keep(int64(s.Bytes()))
		// Only a run needs the elements, so it is ReadWeights that reports a fault.
		if s.decode(bytes.NewReader(s.inline), int64(len(s.inline))) == nil {
			s.inline = nil
		}
	}
	d.tensors = append(d.tensors, &s)
	return s.name, s.Tensor
}

func (d *decoder) elements(f field, s *storedTensor) {
	s.varints = f.number == 5 || f.number == 7 || f.number == 11
	switch f.wireType {
	case protowire.BytesType:
		s.offset, s.length = d.offset, f.end-d.offset
		s.inline = append(s.inline, d.bytes(f, binary.MaxVarintLen64*MaxValues)...)
		return
	case protowire.Fixed32Type:
		s.inline = protowire.AppendFixed32(s.inline, uint32(f.value))
	case protowire.Fixed64Type:
		s.inline = protowire.AppendFixed64(s.inline, f.value)
	default:
		s.inline = protowire.AppendVarint(s.inline, f.value)
	}
	d.keep(8)
}

func (d *decoder) externalData(message field, s *storedTensor) {
	key, value := d.entry(message)
	number, err := strconv.ParseInt(value, 10, 64)
	if err != nil || number < 0 {
		number = beyondAnyFile
	}
	switch key {
	case "location":
		s.external = value
	case "offset":
		s.offset = number
	case "length":
		s.length = number
	}
}

const beyondAnyFile = 1 << 60

func (d *decoder) sparseTensor(message field) (name string, t *Tensor) {
	var dims []int
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			name, _ = d.tensor(f)
		case 3:
			dims = d.ints(dims, f)
		}
	}
	return name, stored(name, dims, dtypeSparse)
}

func stored(name string, dims []int, dtype DType) *Tensor {
	if !ValidDims(dims) {
		return &Tensor{DType: dtype, Err: errors.New("the tensor " + Quote(name) + " has an impossible size")}
	}
	t := &Tensor{Array: vector.Array{Type: dtype.Type(), Dims: dims}, DType: dtype}
	if dtype == Float64 && t.Size() <= MaxValues {
		t.Type = vector.Float64
	}
	return t
}
