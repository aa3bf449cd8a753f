package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// On the wire a snapshot is JSON Lines: a header with the profiles, their models
// and pins, and then each profile's samples in turn. Neither side holds the whole text.
const (
	format   = 1
	maxBytes = 1 << 30
)

// Copy is what a client knows. The zero value knows no profile.
type Copy struct {
	Snapshot
	Profile string // the one to decide by; empty if the client is to choose
}

type header struct {
	Format   int               `json:"convtune_snapshot"`
	Profile  string            `json:"profile,omitempty"`
	Profiles []json.RawMessage `json:"profiles"` // entries
}

type entry struct {
	profile.Profile
	Dropped    []string        `json:"dropped,omitempty"`
	Model      json.RawMessage `json:"model,omitempty"` // parsed apart, so that a bad one costs only itself
	ModelError string          `json:"model_error,omitempty"`
	Pins       []Pin           `json:"pins"`
	Samples    int             `json:"samples"` // lines that follow for it
}

type sample struct {
	Shape        conv.Shape            `json:"shape"`
	Measurements []profile.Measurement `json:"measurements"`
	Stale        []profile.Measurement `json:"stale,omitempty"`
}

// Write sends the copy. If it names a profile, the others go without their samples.
func Write(w io.Writer, c Copy) error {
	h := header{format, c.Profile, make([]json.RawMessage, len(c.Profiles))}
	hasSamples := func(p *Profile) bool { return c.Profile == "" || c.Profile == p.Name }
	for i, p := range c.Profiles {
		var err error
		if h.Profiles[i], err = marshalEntry(p, hasSamples(p)); err != nil {
			return err
		}
	}
	out := json.NewEncoder(w)
	if err := out.Encode(h); err != nil {
		return err
	}
	for _, p := range c.Profiles {
		if !hasSamples(p) {
			continue
		}
		for shape := range p.Measured.Shapes() {
			s, _ := p.Measured.Get(shape)
			if err := out.Encode(sample{shape, brief(s.Measurements), s.Stale}); err != nil {
				return err
			}
		}
	}
	return nil
}

func marshalEntry(p *Profile, withSamples bool) (_ []byte, err error) {
	e := entry{Profile: p.Profile, Dropped: p.Dropped, Pins: p.PinList()}
	if p.ModelErr != nil {
		e.ModelError = p.ModelErr.Error()
	} else if p.Model != nil {
		if e.Model, err = p.Model.MarshalJSON(); err != nil {
			return nil, err
		}
	}
	if withSamples {
		for range p.Measured.Shapes() { // which may be fewer than Len
			e.Samples++
		}
	}
	return json.Marshal(e)
}

// brief keeps what a decision needs of current measurements.
func brief(measurements []profile.Measurement) []profile.Measurement {
	kept := make([]profile.Measurement, len(measurements))
	for i, m := range measurements {
		kept[i] = profile.Measurement{Backend: m.Backend, Status: m.Status, TimeUS: m.TimeUS}
	}
	return kept
}

// Read receives a copy of up to 1 GiB, and refuses one that is cut short.
func Read(r io.Reader) (Copy, error) {
	in := json.NewDecoder(io.LimitReader(r, maxBytes))
	var h header
	switch err := in.Decode(&h); {
	case h.Format > format:
		return Copy{}, fmt.Errorf("the snapshot has format %d, but this convtune reads up to %d: upgrade it", h.Format, format)
	case err != nil:
		return Copy{}, fmt.Errorf("reading the snapshot: %w", err)
	case h.Format != format:
		return Copy{}, errors.New("the reply is not a convtune snapshot")
	}
	c := Copy{Profile: h.Profile}
	for _, data := range h.Profiles {
		var e entry
		if err := json.Unmarshal(data, &e); err != nil {
			return Copy{}, fmt.Errorf("reading the snapshot: %w", err)
		}
		p, err := e.read(in)
		if err != nil {
			return Copy{}, fmt.Errorf("reading profile %s, within %d MiB: %w", e.Name, maxBytes>>20, err)
		}
		c.Add(p, UnknownSettings(data))
	}
	return c, nil
}

func (e entry) read(in *json.Decoder) (*Profile, error) {
	pins, samples := map[conv.Shape]string{}, SampleMap{}
	for _, pin := range e.Pins {
		if pin.Shape == (conv.Shape{}) {
			return nil, errors.New("a pin has no shape")
		}
		pins[pin.Shape] = pin.Backend
	}
	for range e.Samples {
		var s sample
		if err := in.Decode(&s); err != nil {
			return nil, err
		}
		if s.Shape == (conv.Shape{}) {
			return nil, errors.New("a sample has no shape")
		}
		samples[s.Shape] = profile.Sample{Shape: s.Shape, Measurements: s.Measurements, Stale: s.Stale}
	}
	p := &Profile{Profile: e.Profile, Dropped: e.Dropped, Pins: pins, Measured: samples}
	if e.ModelError != "" {
		p.ModelErr = errors.New(e.ModelError)
	} else if e.Model != nil {
		p.SetModel(model.Parse(e.Model))
	}
	return p, nil
}
