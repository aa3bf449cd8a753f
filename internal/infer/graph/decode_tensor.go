package graph

import (
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// storedTensor is a tensor of the file, and where its elements lie.
type storedTensor struct {
	*Tensor
	name string

	external       string // a file beside the model, or "" for the model's own
	offset, length int64  // an external length may be left out
}

func (d *decoder) tensor(message field) (name string, t *Tensor) {
	var dims, values []float64
	var raw string
	var dtype DType
	var s storedTensor
	for f := range d.fields(message) {
		switch {
		case f.number == 1:
			dims = d.numbers(dims, f, protowire.VarintType)
		case f.number == 2:
			dtype = DType(f.value)
		case f.number == 9, f.number == 4 && f.wireType == protowire.BytesType: // packed floats are raw data too
			s.offset, s.length = d.offset, f.end-d.offset
			raw = string(d.bytes(f, 8*MaxValues))
		case f.number == 4:
			values = d.numbers(values, f, protowire.Fixed32Type)
		case f.number == 5, f.number == 7, f.number == 11:
			values = d.numbers(values, f, protowire.VarintType)
		case f.number == 10:
			values = d.numbers(values, f, protowire.Fixed64Type)
		case f.number == 8:
			s.name = d.name(f)
		case f.number == 13:
			d.externalData(f, &s)
		}
	}
	d.keep(fieldCost)
	s.Tensor = stored(s.name, dims, dtype)
	if len(raw) > 0 {
		values = dtype.decode([]byte(raw))
		d.keep(int64(max(8*min(len(values), MaxValues)-len(raw), 0)))
	} else if dtype == Float16 {
		for i, bits := range values {
			values[i] = fromFloat16(uint16(bits))
		}
	}
	switch complete := s.err == nil && dtype.isReadable() && len(values) == s.Size(); {
	case complete && len(values) <= MaxValues:
		s.Values = append([]float64{}, values...)
	case complete && d.maxNumbers > MaxValues:
		s.Data = toFloat32s(values)
	}
	d.tensors = append(d.tensors, &s)
	return s.name, s.Tensor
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
	var dims []float64
	for f := range d.fields(message) {
		switch f.number {
		case 1:
			name, _ = d.tensor(f)
		case 3:
			dims = d.numbers(dims, f, protowire.VarintType)
		}
	}
	return name, stored(name, dims, dtypeSparse)
}

func stored(name string, dims []float64, dtype DType) *Tensor {
	if !ValidDims(toInts(dims)) {
		return &Tensor{DType: dtype, err: &unknownShapeError{cause: "the tensor " + Quote(name) + " has an impossible size"}}
	}
	return &Tensor{Dims: toInts(dims), DType: dtype}
}
