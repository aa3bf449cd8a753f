package snapshot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"

	"github.com/tidwall/btree"

	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

// On the wire a snapshot is JSON Lines: a header with the profiles, their models
// and pins, and then each profile's samples in turn. Neither side holds the whole text.
// A delta has the same form, but leaves out what the client has.
const (
	format   = 2 // rises when a client of the last one would misread it
	maxBytes = 1 << 30
)

// A client that can read a delta says so in this header, as RFC 3229 has it.
// Unlike a parameter, it is ignored by a server that cannot write one.
const (
	DeltaHeader = "A-IM"
	DeltaName   = "convtune-delta"
)

// ErrNewer is wrapped by the error for a snapshot that only a newer client can read.
var ErrNewer = errors.New("upgrade it")

// Copy is what a client knows. The zero value knows no profile.
type Copy struct {
	Snapshot
	Profile string // the one to decide by; empty if the client is to choose
	// MayChoose says that the client takes another profile where that one does not suit.
	MayChoose bool
	Seniority Seniority // the server's
}

// Delta says by name what has changed in the profiles that a client has. A profile
// that it leaves out is sent whole.
type Delta map[string]Change

// Change lists what is new in a profile.
type Change struct {
	Model  bool
	Shapes []profile.Shape // whose sample or pin is
}

type header struct {
	Format    int               `json:"convtune_snapshot"`
	Profile   string            `json:"profile,omitempty"`
	Profiles  []json.RawMessage `json:"profiles"` // entries
	Seniority Seniority         `json:"seniority,omitempty"`
}

type entry struct {
	profile.Profile
	Refusals
	Dropped    []string        `json:"dropped,omitempty"`
	Model      json.RawMessage `json:"model,omitempty"` // parsed apart, so that a bad one costs only itself
	ModelError string          `json:"model_error,omitempty"`
	Pins       []pin           `json:"pins"`
	Samples    int             `json:"samples"` // lines that follow for it

	// Delta marks pins and samples that amend the client's. A pin without a backend is removed.
	Delta     bool `json:"delta,omitempty"`
	SameModel bool `json:"same_model,omitempty"`
}

type pin struct {
	operator.Encoded
	Backend string `json:"backend"`
}

type sample struct {
	operator.Encoded
	Measurements []profile.Measurement `json:"measurements"`
	Stale        []profile.Measurement `json:"stale,omitempty"`
}

// Write sends the copy, or with a delta only what that lists. If the copy names a
// profile and leaves no choice, the others go without their samples.
func Write(w io.Writer, c Copy, delta Delta) (err error) {
	h := header{format, c.Profile, make([]json.RawMessage, len(c.Profiles)), c.Seniority}
	shapes := make([]iter.Seq[profile.Shape], len(c.Profiles))
	for i, p := range c.Profiles {
		var e entry
		if e, shapes[i], err = newEntry(p, delta); err != nil {
			return err
		}
		if c.Profile != "" && c.Profile != p.Name && !c.MayChoose {
			shapes[i] = slices.Values([]profile.Shape{})
		}
		for range shapes[i] { // which may be fewer than Len
			e.Samples++
		}
		if h.Profiles[i], err = json.Marshal(e); err != nil {
			return err
		}
	}
	out := json.NewEncoder(w)
	if err := out.Encode(h); err != nil {
		return err
	}
	for i, p := range c.Profiles {
		for shape := range shapes[i] {
			s, _ := p.Measured.Get(shape)
			if err := out.Encode(sample{operator.Encode(shape), brief(s.Measurements), s.Stale}); err != nil {
				return err
			}
		}
	}
	return nil
}

// newEntry also returns the shapes whose samples the client lacks.
func newEntry(p *Profile, delta Delta) (e entry, shapes iter.Seq[profile.Shape], err error) {
	change, known := delta[p.Name]
	e = entry{Profile: p.Profile, Dropped: p.Dropped, Pins: []pin{}, Delta: known, SameModel: known && !change.Model}
	e.Listed = true
	switch {
	case e.SameModel:
	case p.ModelErr != nil:
		e.ModelError = p.ModelErr.Error()
	case p.Model != nil:
		e.Model, err = p.Model.MarshalJSON()
	}
	if !known {
		for _, each := range p.PinList() {
			e.Pins = append(e.Pins, pin{operator.Encode(each.Shape), each.Backend})
		}
		return e, p.Measured.Shapes(), err
	}
	var measured []profile.Shape
	for _, shape := range change.Shapes {
		e.Pins = append(e.Pins, pin{operator.Encode(shape), p.Pins[shape]})
		if _, ok := p.Measured.Get(shape); ok {
			measured = append(measured, shape)
		}
	}
	return e, slices.Values(measured), err
}

// brief keeps what a decision needs of current measurements.
func brief(measurements []profile.Measurement) []profile.Measurement {
	kept := make([]profile.Measurement, len(measurements))
	for i, m := range measurements {
		kept[i] = profile.Measurement{Backend: m.Backend, Status: m.Status, TimeUS: m.TimeUS, ScratchBytes: m.ScratchBytes}
	}
	return kept
}

// Read receives a copy of up to 1 GiB, and refuses one that is truncated. A delta
// amends base, which stays as it is.
func Read(r io.Reader, base Copy) (Copy, error) {
	in := json.NewDecoder(io.LimitReader(r, maxBytes))
	var h header
	switch err := in.Decode(&h); {
	case h.Format > format:
		return Copy{}, fmt.Errorf("the snapshot has format %d, but this convtune reads up to %d: %w", h.Format, format, ErrNewer)
	case err != nil:
		return Copy{}, fmt.Errorf("reading the snapshot: %w", err)
	case h.Format < 1:
		return Copy{}, errors.New("the reply is not a convtune snapshot")
	}
	c := Copy{Profile: h.Profile, Seniority: h.Seniority}
	for _, data := range h.Profiles {
		var e entry
		if err := json.Unmarshal(data, &e); err != nil {
			return Copy{}, fmt.Errorf("reading the snapshot: %w", err)
		}
		p, err := e.read(in, &base.Snapshot)
		if err != nil {
			return Copy{}, fmt.Errorf("reading profile %s, within %d MiB: %w", e.Name, maxBytes>>20, err)
		}
		c.Add(p, UnknownSettings(data))
	}
	return c, nil
}

func (e entry) read(in *json.Decoder, base *Snapshot) (*Profile, error) {
	if err := e.Operator.Check(); err != nil {
		return nil, err
	}
	samples := sampleTree{new(btree.Map[string, profile.Sample])}
	p := &Profile{Profile: e.Profile, Dropped: e.Dropped, Pins: map[profile.Shape]string{}}
	if old, err := base.Find(e.Name); e.Delta && err == nil {
		samples.Map = old.Measured.(sampleTree).Copy()
		if maps.Copy(p.Pins, old.Pins); e.SameModel {
			p.SetModel(old.Model, old.ModelErr)
		}
	}
	for _, pin := range e.Pins {
		if pin.Key() == nil {
			return nil, errors.New("a pin has no shape")
		}
		if p.Pins[pin.Key()] = pin.Backend; pin.Backend == "" {
			delete(p.Pins, pin.Key())
		}
	}
	implied := e.Implied(e.Profile)
	for range e.Samples {
		var s sample
		if err := in.Decode(&s); err != nil {
			return nil, err
		}
		if s.Key() == nil {
			return nil, errors.New("a sample has no shape")
		}
		if len(s.Measurements) > 0 {
			s.Measurements = stats.WithRefusals(s.Measurements, implied)
		}
		samples.Set(s.Key().String(), profile.Sample{Shape: s.Shape, Fields: s.Fields, Measurements: s.Measurements, Stale: s.Stale})
	}
	if p.Measured = samples; e.ModelError != "" {
		p.ModelErr = errors.New(e.ModelError)
	} else if e.Model != nil {
		p.SetModel(model.Parse(e.Model))
	}
	return p, nil
}

// sampleTree holds a client's samples by their shapes' text. It is copied on
// write, so a delta costs the client only what it changes.
type sampleTree struct {
	*btree.Map[string, profile.Sample]
}

func (t sampleTree) Get(s profile.Shape) (profile.Sample, bool) { return t.Map.Get(s.String()) }

func (t sampleTree) Shapes() iter.Seq[profile.Shape] {
	return func(yield func(profile.Shape) bool) {
		t.Scan(func(_ string, s profile.Sample) bool { return yield(s.Key()) })
	}
}
