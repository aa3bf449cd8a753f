package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/convtune/convtune/internal/text"
)

// A model file is one JSON object: a header, and then the fields of a [Spec].
// A field can be added under the same format if a reader that ignores it still
// decides correctly. Give it omitempty, so that models without it keep their
// versions. Any other change needs a new format.
const (
	format      = 1
	maxFileSize = 64 << 20
)

type header struct {
	Format  int    `json:"convtune_model"`
	Version string `json:"version"`
}

// New checks spec and returns its model, which shares no memory with it.
func New(spec Spec) (*Model, error) {
	// Going through JSON copies the spec, and applies the checks that a file gets.
	var m *Model
	document, err := json.Marshal(spec)
	if err == nil {
		m, err = decode(document)
	}
	if err != nil {
		return nil, fmt.Errorf("invalid model: %w", err)
	}
	return m, nil
}

// Load reads a model file of up to 64 MiB.
func Load(path string) (*Model, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	m, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// Parse reads the content of a model file: UTF-8, or UTF-16 with a byte order
// mark. It refuses a file that is damaged, edited or of a newer format. Spacing
// and the order of fields are free, and fields that a later convtune added are kept.
func Parse(data []byte) (*Model, error) {
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("a model file may have at most %d MiB", maxFileSize>>20)
	}
	var h header
	data, err := text.ReadAll(bytes.NewReader(data))
	if err == nil {
		err = json.Unmarshal(data, &h)
	}
	switch {
	case h.Format > format:
		return nil, fmt.Errorf("the model file has format %d, but this convtune reads up to %d: upgrade it", h.Format, format)
	case err != nil:
		return nil, damaged(err)
	case h.Format != format:
		return nil, errors.New("not a convtune model file")
	}
	m, err := decode(data)
	if err != nil {
		return nil, damaged(err)
	}
	if m.version != h.Version {
		return nil, damaged(fmt.Errorf("it claims version %.20q, but its content has %s", h.Version, m.version))
	}
	return m, nil
}

func damaged(cause error) error {
	return fmt.Errorf("damaged model file (if it was edited, export it again): %w", cause)
}

// decode returns the model in a JSON object, whatever its header says.
func decode(document []byte) (m *Model, err error) {
	m = &Model{}
	if m.content, err = canonicalContent(document); err == nil {
		err = json.Unmarshal(m.content, &m.spec)
	}
	if err == nil {
		m.op, err = m.spec.bind()
	}
	if err == nil {
		m.rankings, err = m.spec.check()
	}
	if err != nil {
		return nil, err
	}
	m.version, m.branches, m.estimator = versionOf(m.content), newBranches(m.spec.Nodes), newEstimator(m.spec.Costs)
	m.supports = newSupports(m.op.Terms().Scope(), m.spec.Backends)
	return m, nil
}

// MarshalJSON returns the model file. Equal models give equal bytes.
func (m *Model) MarshalJSON() ([]byte, error) {
	return fmt.Appendf(nil, "{\"convtune_model\":%d,\"version\":%q,%s\n", format, m.version, bytes.TrimPrefix(m.content, []byte("{"))), nil
}

// UnmarshalJSON is [Parse], for a model inside another document.
func (m *Model) UnmarshalJSON(data []byte) error {
	parsed, err := Parse(data)
	if err == nil {
		*m = *parsed
	}
	return err
}
