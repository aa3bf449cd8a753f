package store

import (
	"errors"
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/profile"
)

// Ops are in the wire format of protocol buffers. To add a field, give it the next
// number in its message below, and let zero mean what its absence did. Older
// versions skip it, and keep it because they only ever copy what they have read.

var errMalformed = errors.New("a record is malformed")

// message points to the fields of a value. A field's index is its number.
type message []any

// encode writes the fields that are not zero in order, so equal values give equal bytes.
func (m message) encode() string {
	b := make([]byte, 0, 256)
	for i, field := range m {
		tag := func(t protowire.Type) []byte { return protowire.AppendTag(b, protowire.Number(i), t) }
		switch v := field.(type) {
		case *int:
			if *v != 0 {
				b = protowire.AppendVarint(tag(protowire.VarintType), uint64(*v))
			}
		case *bool:
			if *v {
				b = protowire.AppendVarint(tag(protowire.VarintType), 1)
			}
		case *float64:
			if *v != 0 {
				b = protowire.AppendFixed64(tag(protowire.Fixed64Type), math.Float64bits(*v))
			}
		case *string:
			if *v != "" {
				b = protowire.AppendString(tag(protowire.BytesType), *v)
			}
		case *[]string:
			for _, item := range *v {
				b = protowire.AppendString(tag(protowire.BytesType), item)
			}
		}
	}
	return string(b)
}

// decode reads up to the first field whose number is beyond m, and returns what
// is left from there. Strings share the memory of data.
func (m message) decode(data string) (rest string, err error) {
	for b := []byte(data); len(b) > 0; {
		number, wireType, n := protowire.ConsumeTag(b)
		if n < 0 {
			return "", errMalformed
		}
		if int(number) >= len(m) {
			return data[len(data)-len(b):], nil
		}
		b = b[n:]
		var bits uint64
		var text string
		switch wireType {
		case protowire.VarintType:
			bits, n = protowire.ConsumeVarint(b)
		case protowire.Fixed64Type:
			bits, n = protowire.ConsumeFixed64(b)
		case protowire.BytesType:
			text, n = consumeString(data[len(data)-len(b):], b)
		default:
			return "", errMalformed
		}
		if n < 0 {
			return "", errMalformed
		}
		b = b[n:]
		switch v := m[number].(type) {
		case *int:
			*v = int(bits)
		case *bool:
			*v = bits != 0
		case *float64:
			*v = math.Float64frombits(bits)
		case *string:
			*v = text
		case *[]string:
			*v = append(*v, text)
		}
	}
	return "", nil
}

// consumeString is [protowire.ConsumeString] without the copy. s and b are the same bytes.
func consumeString(s string, b []byte) (text string, n int) {
	v, n := protowire.ConsumeBytes(b)
	if n < 0 {
		return "", n
	}
	return s[n-len(v) : n], n
}

// op is one change to one profile. A record is a list of ops, each after its length.
type op struct {
	kind           opKind
	profile, shape string
	payload        string // the fields from 4 on, which depend on the kind
}

type opKind int

const (
	opProfile   opKind = iota + 1 // the payload is a revision, as a JSON document
	opSample                      // the payload is a sample
	opPin                         // the payload is a pin
	opModel                       // the payload is a model file and its evaluation, as JSON
	opRemove                      // the profile goes, with all that it owns
	opCompacted                   // what came before was written by a compaction
	opShard                       // the payload is a shard's progress
)

func (o *op) message() message { return message{1: (*int)(&o.kind), 2: &o.profile, 3: &o.shape} }

func appendOp(record []byte, o op) []byte {
	return protowire.AppendString(record, o.message().encode()+o.payload)
}

func eachOp(record string, apply func(op) error) (err error) {
	for b := []byte(record); len(b) > 0; {
		data, n := consumeString(record[len(record)-len(b):], b)
		if n < 0 {
			return errMalformed
		}
		b = b[n:]
		var o op
		if o.payload, err = o.message().decode(data); err != nil {
			return err
		}
		if err := apply(o); err != nil {
			return err
		}
	}
	return nil
}

func encodeDocument(json string) string { return message{4: &json}.encode() }

// modelMessage is the payload of a model: a document, and beside it its evaluation.
func modelMessage(file, evaluation *string) message { return message{4: file, 5: evaluation} }

// decodeDocument returns nothing for a malformed payload, which the JSON's reader then refuses.
func decodeDocument(payload string) []byte {
	var json string
	_, _ = message{4: &json}.decode(payload)
	return []byte(json)
}

// shapeFields returns an array, which unlike a slice this long stays off the heap.
// A shape of another operator has only the last, which is its text.
func shapeFields(s *conv.Shape, other *string) [21]any {
	return [...]any{
		1: &s.N, 2: &s.C, 3: &s.H, 4: &s.W, 5: &s.M, 6: &s.KH, 7: &s.KW, 8: &s.SH, 9: &s.SW, 10: &s.PH, 11: &s.PW,
		12: &s.Groups, 13: &s.DH, 14: &s.DW, 15: &s.ExtraB, 16: &s.ExtraR, 17: &s.OPH, 18: &s.OPW, 19: &s.Transposed, 20: other,
	}
}

func encodeShape(shape profile.Shape) string {
	s, other := profile.Split(shape)
	fields := shapeFields(&s, new(other.String()))
	return message(fields[:]).encode()
}

// decodeShape refuses a shape with an unknown field, since that is another shape, and
// one that the operator no longer has, as when a worker has narrowed its ranges.
func decodeShape(op operator.Operator, data string) (shape profile.Shape, ok bool) {
	var s conv.Shape
	var other string
	fields := shapeFields(&s, &other)
	unknown, err := message(fields[:]).decode(data)
	switch {
	case err != nil || unknown != "":
		return nil, false
	case other != "":
		shape, err = op.Parse(other)
	default:
		shape, err = op.Normalize(s)
	}
	return shape, err == nil
}

// timestamp is a time as it is stored.
type timestamp struct{ seconds, nanos int }

func timestampOf(t time.Time) timestamp { return timestamp{int(t.Unix()), t.Nanosecond()} }
func (t timestamp) time() time.Time     { return time.Unix(int64(t.seconds), int64(t.nanos)).UTC() }

func pinMessage(backend *string, at *timestamp) message {
	return message{4: backend, 5: &at.seconds, 6: &at.nanos}
}

func encodePin(backend string, at time.Time) string {
	return pinMessage(&backend, new(timestampOf(at))).encode()
}

func decodePin(payload string) (pin, error) {
	var backend string
	var at timestamp
	_, err := pinMessage(&backend, &at).decode(payload)
	return pin{backend, at.time(), payload}, err
}

// importedField follows those of [sampleMessage], and marks a sample of [Tx.Import].
const importedField = 11

// sampleMessage leaves out the shape, which is the op's.
func sampleMessage(s *profile.Sample, at *timestamp, measurements *[]string) message {
	return message{4: &at.seconds, 5: &at.nanos, 6: &s.HeldOut, 7: &s.Default, 8: &s.Network, 9: &s.Count, 10: measurements}
}

func measurementMessage(m *profile.Measurement) message {
	return message{
		1: &m.Backend, 2: &m.Version, 3: (*string)(&m.Status), 4: &m.TimeUS, 5: &m.SpreadUS, 6: &m.SetupUS,
		7: &m.Runs, 8: &m.ScratchBytes, 9: &m.Error, 10: &m.Note,
	}
}

func encodeSample(s profile.Sample) string {
	measurements := make([]string, len(s.Measurements))
	for i := range measurements {
		measurements[i] = measurementMessage(&s.Measurements[i]).encode()
	}
	return sampleMessage(&s, new(timestampOf(s.At)), &measurements).encode()
}

// decodeSample returns what this version can read of a sample.
func decodeSample(payload string) decodedSample {
	s := decodedSample{payload: payload}
	var at timestamp
	var measurements []string
	unknown, err := append(sampleMessage(&s.Sample, &at, &measurements), &s.imported).decode(payload)
	s.At, s.Measurements = at.time(), make([]profile.Measurement, len(measurements))
	for i := 0; i < len(measurements) && err == nil; i++ {
		_, err = measurementMessage(&s.Measurements[i]).decode(measurements[i])
	}
	if err != nil {
		return decodedSample{payload: payload}
	}
	s.whole = unknown == ""
	return s
}
