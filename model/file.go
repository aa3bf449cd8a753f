package model

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
)

const (
	format      = 1
	maxFileSize = 64 << 20
)

// file is a model as it is stored.
type file struct {
	Format  int    `json:"convtune_model"`
	Version string `json:"version"`
	Spec
}

// New checks spec and returns its model, which shares no memory with it.
func New(spec Spec) (*Model, error) {
	content, err := json.Marshal(spec)
	if err != nil {
		return nil, fmt.Errorf("invalid model: %w", err)
	}
	// Reading the content back applies the checks that a file gets.
	m := &Model{version: fmt.Sprintf("%.4x", sha256.Sum256(content))}
	if err = json.Unmarshal(content, &m.spec); err == nil {
		m.rankings, err = m.spec.check()
	}
	if err != nil {
		return nil, fmt.Errorf("invalid model: %w", err)
	}
	m.branches, m.estimator = newBranches(m.spec.Nodes), newEstimator(m.spec.Costs)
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

// Parse reads the content of a model file. It refuses one that is damaged,
// edited or of a newer format.
func Parse(data []byte) (*Model, error) {
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("a model file may have at most %d MiB", maxFileSize>>20)
	}
	var f file
	err := json.Unmarshal(data, &f)
	switch {
	case f.Format > format:
		return nil, fmt.Errorf("the model file has format %d, but this convtune reads up to %d: upgrade it", f.Format, format)
	case err != nil:
		return nil, fmt.Errorf("damaged model file: %w", err)
	case f.Format != format:
		return nil, errors.New("not a convtune model file")
	}
	m, err := New(f.Spec)
	if err == nil && m.version != f.Version {
		return nil, fmt.Errorf("damaged model file: it claims version %.20q, but its content has %s", f.Version, m.version)
	}
	return m, err
}

// MarshalJSON returns the model file. Equal models give equal bytes.
func (m *Model) MarshalJSON() ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // keeps "<=" readable
	err := encoder.Encode(file{format, m.version, m.spec})
	return out.Bytes(), err
}

// UnmarshalJSON is [Parse], for a model inside another document.
func (m *Model) UnmarshalJSON(data []byte) error {
	parsed, err := Parse(data)
	if err == nil {
		*m = *parsed
	}
	return err
}
