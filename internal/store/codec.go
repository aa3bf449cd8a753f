package store

import (
	"encoding/binary"
	"math"
	"math/bits"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// encoder appends numbers as varints, and texts as a length and bytes.
type encoder []byte

func (e encoder) uint(v uint64) encoder { return binary.AppendUvarint(e, v) }
func (e encoder) int(v int) encoder     { return e.uint(uint64(v)) }
func (e encoder) text(v string) encoder { return append(e.int(len(v)), v...) }

// float puts the exponent first, which makes round numbers and zero short.
func (e encoder) float(v float64) encoder { return e.uint(bits.ReverseBytes64(math.Float64bits(v))) }

func (e encoder) time(v time.Time) encoder { return e.uint(uint64(v.Unix())).int(v.Nanosecond()) }

func (e encoder) bool(v bool) encoder {
	if v {
		return e.int(1)
	}
	return e.int(0)
}

// decoder reads what an encoder wrote. Its texts share the memory of its input.
// Past a mistake it returns zeros, so one look at broken at the end is enough.
type decoder struct {
	rest   string
	broken bool
}

func (d *decoder) uint() uint64 {
	v, n := binary.Uvarint([]byte(d.rest[:min(len(d.rest), binary.MaxVarintLen64)]))
	if n <= 0 {
		*d = decoder{broken: true}
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) text() string {
	n := d.uint()
	if n > uint64(len(d.rest)) {
		*d = decoder{broken: true}
		return ""
	}
	text := d.rest[:n]
	d.rest = d.rest[n:]
	return text
}

func (d *decoder) int() int        { return int(d.uint()) }
func (d *decoder) bool() bool      { return d.uint() != 0 }
func (d *decoder) float() float64  { return math.Float64frombits(bits.ReverseBytes64(d.uint())) }
func (d *decoder) time() time.Time { return time.Unix(int64(d.uint()), int64(d.uint())).UTC() }

func shapeFields(s *conv.Shape) [18]*int {
	return [...]*int{
		&s.N, &s.C, &s.H, &s.W, &s.M, &s.KH, &s.KW, &s.SH, &s.SW, &s.PH, &s.PW,
		&s.Groups, &s.DH, &s.DW, &s.ExtraB, &s.ExtraR, &s.OPH, &s.OPW,
	}
}

func encodeShape(s conv.Shape) string {
	e := make(encoder, 0, 64)
	for _, field := range shapeFields(&s) {
		e = e.int(*field)
	}
	return string(e.bool(s.Transposed))
}

func decodeShape(data string) (conv.Shape, bool) {
	var s conv.Shape
	d := decoder{rest: data}
	for _, field := range shapeFields(&s) {
		*field = d.int()
	}
	s.Transposed = d.bool()
	s, err := s.Normalize()
	return s, err == nil && !d.broken
}

// encodeSample leaves out the shape, which is the sample's key.
func encodeSample(s profile.Sample) string {
	e := make(encoder, 0, 512).time(s.At).bool(s.HeldOut).text(s.Default).text(s.Network).int(s.Count)
	for _, m := range s.Measurements {
		e = e.text(m.Backend).text(m.Version).text(string(m.Status)).
			float(m.TimeUS).float(m.SpreadUS).float(m.SetupUS).
			int(m.Runs).int(m.ScratchBytes).float(m.Error).text(m.Note)
	}
	return string(e)
}

func decodeSample(data string) (profile.Sample, bool) {
	d := decoder{rest: data}
	s := profile.Sample{At: d.time(), HeldOut: d.bool(), Default: d.text(), Network: d.text(), Count: d.int()}
	for d.rest != "" {
		s.Measurements = append(s.Measurements, profile.Measurement{
			Backend: d.text(), Version: d.text(), Status: profile.Status(d.text()),
			TimeUS: d.float(), SpreadUS: d.float(), SetupUS: d.float(),
			Runs: d.int(), ScratchBytes: d.int(), Error: d.float(), Note: d.text(),
		})
	}
	return s, !d.broken
}
