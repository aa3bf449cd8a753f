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
	Format   int     `json:"convtune_snapshot"`
	Profile  string  `json:"profile,omitempty"`
	Profiles []entry `json:"profiles"`
}

type entry struct {
	profile.Profile
	Model   *model.Model `json:"model,omitempty"`
	Pins    []Pin        `json:"pins"`
	Samples int          `json:"samples"` // lines that follow for it
}

type sample struct {
	Shape        conv.Shape            `json:"shape"`
	Measurements []profile.Measurement `json:"measurements"`
	Stale        []profile.Measurement `json:"stale,omitempty"`
}

// Write sends the copy. If it names a profile, the others go without their samples.
func Write(w io.Writer, c Copy) error {
	h := header{format, c.Profile, []entry{}}
	for _, p := range c.Profiles {
		e := entry{Profile: p.Profile, Model: p.Model, Pins: p.PinList()}
		if c.Profile == "" || c.Profile == p.Name {
			e.Samples = p.Measured.Len()
		}
		h.Profiles = append(h.Profiles, e)
	}
	out := json.NewEncoder(w)
	if err := out.Encode(h); err != nil {
		return err
	}
	for i, p := range c.Profiles {
		if h.Profiles[i].Samples == 0 {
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
	for _, e := range h.Profiles {
		p, err := e.read(in)
		if err != nil {
			return Copy{}, fmt.Errorf("reading the samples of profile %s, within %d MiB: %w", e.Name, maxBytes>>20, err)
		}
		c.Profiles = append(c.Profiles, p)
	}
	return c, nil
}

func (e entry) read(in *json.Decoder) (*Profile, error) {
	pins, samples := map[conv.Shape]string{}, SampleMap{}
	for _, pin := range e.Pins {
		pins[pin.Shape] = pin.Backend
	}
	for range e.Samples {
		var s sample
		if err := in.Decode(&s); err != nil {
			return nil, err
		}
		samples[s.Shape] = profile.Sample{Shape: s.Shape, Measurements: s.Measurements, Stale: s.Stale}
	}
	return &Profile{Profile: e.Profile, Model: e.Model, Pins: pins, Measured: samples}, nil
}
