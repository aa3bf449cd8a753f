package store

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strings"
	"time"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// Format 1 has the same buckets, checksums and kinds of op as format 2, but its
// fields are positional. It is translated as it is read, and never written.

// format1Decoder reads numbers as varints, and texts as a length and bytes. Past a
// mistake it returns zeros, so one look at broken at the end is enough.
type format1Decoder struct {
	rest   string
	broken bool
}

func (d *format1Decoder) uint() uint64 {
	v, n := binary.Uvarint([]byte(d.rest[:min(len(d.rest), binary.MaxVarintLen64)]))
	if n <= 0 {
		*d = format1Decoder{broken: true}
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *format1Decoder) text() string {
	n := d.uint()
	if n > uint64(len(d.rest)) {
		*d = format1Decoder{broken: true}
		return ""
	}
	text := d.rest[:n]
	d.rest = d.rest[n:]
	return text
}

func (d *format1Decoder) int() int        { return int(d.uint()) }
func (d *format1Decoder) bool() bool      { return d.uint() != 0 }
func (d *format1Decoder) float() float64  { return math.Float64frombits(bits.ReverseBytes64(d.uint())) }
func (d *format1Decoder) time() time.Time { return time.Unix(int64(d.uint()), int64(d.uint())).UTC() }

// eachFormat1Op is [eachOp] for a record of format 1.
func eachFormat1Op(record string, apply func(op) error) error {
	for d := (format1Decoder{rest: record}); d.rest != ""; {
		// The name is cloned so that the state does not keep the whole record alive.
		o := op{kind: opKind(d.int()), profile: strings.Clone(d.text())}
		if shape, ok := decodeFormat1Shape(d.text()); ok {
			o.shape = encodeShape(shape)
		}
		payload := format1Decoder{rest: d.text()}
		switch o.kind {
		case opSample:
			o.payload = encodeSample(payload.sample())
		case opPin:
			o.payload = encodePin(payload.text(), payload.time())
		default:
			o.payload = encodeDocument(payload.rest)
		}
		if d.broken || payload.broken {
			return errMalformed
		}
		if err := apply(o); err != nil {
			return err
		}
	}
	return nil
}

func decodeFormat1Shape(data string) (conv.Shape, bool) {
	d := format1Decoder{rest: data}
	s, err := conv.Shape{
		N: d.int(), C: d.int(), H: d.int(), W: d.int(), M: d.int(), KH: d.int(), KW: d.int(), SH: d.int(), SW: d.int(),
		PH: d.int(), PW: d.int(), Groups: d.int(), DH: d.int(), DW: d.int(), ExtraB: d.int(), ExtraR: d.int(),
		OPH: d.int(), OPW: d.int(), Transposed: d.bool(),
	}.Normalize()
	return s, err == nil && !d.broken
}

func (d *format1Decoder) sample() profile.Sample {
	s := profile.Sample{At: d.time(), HeldOut: d.bool(), Default: d.text(), Network: d.text(), Count: d.int()}
	for d.rest != "" {
		s.Measurements = append(s.Measurements, profile.Measurement{
			Backend: d.text(), Version: d.text(), Status: profile.Status(d.text()),
			TimeUS: d.float(), SpreadUS: d.float(), SetupUS: d.float(),
			Runs: d.int(), ScratchBytes: d.int(), Error: d.float(), Note: d.text(),
		})
	}
	return s
}
