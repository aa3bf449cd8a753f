package server

import (
	"encoding/json"
	"io"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/profile"
)

// A cached decision is valid while its inputs are unchanged. They are hashed by
// content, so it outlives a restart, and a change to another shape or profile.
// What cannot be hashed counts as a random number, which matches nothing.

// inputs hashes all that the decision for a shape depends on.
func (s *selection) inputs(shape profile.Shape) uint64 {
	sample, measured := s.Profile.Measured.Get(shape)
	pin, pinned := s.Profile.Pins[shape]
	if !measured && !pinned {
		return s.sharedInputs
	}
	return hash(s.sharedInputs, pin, sample.Measurements, sample.Stale)
}

// sharedInputs hashes what all of a resolver's decisions depend on.
func sharedInputs(r resolve.Resolver) uint64 {
	var models []string
	for _, m := range r.Models {
		models = append(models, m.From, m.Model.Version())
	}
	p, dropped := r.Profile.Profile, r.Profile.Dropped
	p.Updated, p.NoiseFloor = time.Time{}, 0
	r.Profile, r.Models = nil, nil
	return hash(programHash(), machine.This(), r, p, dropped, models)
}

// programHash stands for the code that decides, which an upgrade may change.
var programHash = sync.OnceValue(func() uint64 {
	sum, err := hashExecutable()
	if err != nil {
		return rand.Uint64()
	}
	return sum
})

func hashExecutable() (uint64, error) {
	path, err := os.Executable()
	if err != nil {
		return 0, err
	}
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	h := xxhash.New()
	_, err = io.Copy(h, file)
	return h.Sum64(), err
}

func hash(values ...any) uint64 {
	text, err := json.Marshal(values)
	if err != nil {
		return rand.Uint64()
	}
	return xxhash.Sum64(text)
}
