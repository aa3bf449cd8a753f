package compare

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/bench"
	"github.com/convtune/convtune/internal/bench/netbench"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/profile"
)

// Loader finds the runs to compare.
type Loader struct {
	Open     formats.Opener
	Store    *store.Store
	Pass     string            // of the rows to take from a table that has several
	Operator *profile.Operator // as in [formats.TimingOptions]
	Warn     func(string)
}

// Load reads the timing table, or the JSON of bench or run, with the given name or, if
// there is none, the store's profile.
func (l Loader) Load(name string) (run Run, err error) {
	err = l.Open(name, func(name string, file io.Reader) (err error) {
		run, err = l.read(name, file)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return l.profile(name)
	}
	return run, err
}

func (l Loader) profile(name string) (Run, error) {
	snap, err := l.Store.Snapshot()
	if err != nil {
		return Run{}, err
	}
	p, err := snap.Find(name)
	if err != nil {
		return Run{}, fmt.Errorf("there is no file %s, and %w", name, err)
	}
	return Run{Machine: p.Machine, Settings: p.Settings, Operator: p.Operator, Backends: p.Backends, Samples: p.Samples(), Partial: true}, nil
}

func (l Loader) read(name string, file io.Reader) (Run, error) {
	in := bufio.NewReader(file)
	head, err := in.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return Run{}, fmt.Errorf("%s: %w", name, err)
	}
	if store.HasMagic(head) {
		return Run{}, fmt.Errorf("%s is a store; give it as --db and name its profiles, or export them with --format csv", name)
	}
	start, _ := text.ReadAll(bytes.NewReader(head)) // ReadTable reports what is not text
	if !bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		table, err := formats.ReadTable(name, in, formats.TimingOptions{Settings: formats.Settings{Pass: l.Pass}, Operator: l.Operator, Warn: l.Warn})
		if err != nil {
			return Run{}, err
		}
		samples := table.Samples()
		for i, s := range samples { // an empty cell does not say why it has no time
			samples[i].Measurements = slices.DeleteFunc(s.Measurements, func(m profile.Measurement) bool { return m.Status == profile.Unsupported })
		}
		return Run{Stated: table.Settings, Operator: table.Operator, Backends: table.InferBackends(), Samples: samples}, nil
	}
	var read bytes.Buffer
	r, err := bench.Read(io.TeeReader(in, &read))
	if err != nil {
		var whole netbench.Result
		if data, _ := text.ReadAll(&read); json.Unmarshal(data, &whole) == nil && whole.Latency.P50 > 0 {
			return networkRun(&whole), nil
		}
		return Run{}, fmt.Errorf("%s: %w", name, err)
	}
	// Which profile made the dispatched choices has no bearing on the times.
	warnings := slices.DeleteFunc(r.Warnings, func(w string) bool {
		return strings.HasPrefix(w, "answering from") || strings.Contains(w, "was tuned for")
	})
	return Run{Machine: r.Machine, Settings: r.Settings, Operator: r.Operator, Instances: r.Instances, Backends: r.Backends, Samples: r.Samples(), Warnings: warnings}, nil
}
