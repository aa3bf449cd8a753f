package server

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"

	"github.com/labstack/echo/v4"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/machine"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/internal/snapshot"
)

const (
	maxSelections = 256
	asFallback    = " as fallback for " // no profile's name has a space
)

// view is a snapshot of the store, with the selections made from it so far.
type view struct {
	id   uint64
	snap *snapshot.Snapshot

	mu         sync.Mutex
	selections map[query]*selection
}

func newView(snap *snapshot.Snapshot) *view {
	return &view{id: newID(), snap: snap, selections: map[query]*selection{}}
}

// newID is not zero, and does not recur after a restart, so it can be an ETag.
func newID() uint64 { return rand.Uint64() | 1 }

// query is the part of a request that selects among profiles.
type query struct {
	Profile string `json:"profile"`
	Threads int    `json:"threads"`
	Layout  string `json:"layout"`
	DType   string `json:"dtype"`
}

// selection is the resolver that a query gets from a view.
type selection struct {
	*resolve.Resolver
	id uint64
	// scope keeps apart in the cache the decisions that may differ for one
	// shape. It is the profile's name, unless that is a fallback.
	scope string
}

func (s *Server) selection(q query) (*selection, error) {
	q.Profile = cmp.Or(q.Profile, s.config.Profile)
	v := s.view.Load()
	v.mu.Lock()
	defer v.mu.Unlock()
	if known := v.selections[q]; known != nil {
		return known, nil
	}
	r, err := q.resolver(v.snap)
	if err != nil {
		return nil, err
	}
	made := &selection{r, newID(), r.Profile.Name}
	if r.Foreign {
		made.scope += asFallback + r.Profile.Settings.Layout.String()
	}
	if len(v.selections) == maxSelections {
		clear(v.selections)
	}
	v.selections[q] = made
	return made, nil
}

func (q query) resolver(snap *snapshot.Snapshot) (*resolve.Resolver, error) {
	var layout *conv.Layout
	if q.Layout != "" {
		layout = new(conv.Layout)
		if err := layout.UnmarshalText([]byte(q.Layout)); err != nil {
			return nil, badRequest("%v", err)
		}
	}
	return resolve.Select(snap, resolve.Query{Machine: machine.This(), Profile: q.Profile, Threads: q.Threads, Layout: layout, DType: q.DType})
}

// model returns the first model that may answer, with the warnings that go with it.
func (s *selection) model() (resolve.Model, []string, error) {
	if len(s.Models) == 0 {
		return resolve.Model{}, nil, echo.NewHTTPError(http.StatusNotFound, "profile "+s.Profile.Name+" has no model; run `convtune train`")
	}
	m, warnings := s.Models[0], slices.Clip(s.Warnings)
	if m.From != s.Profile.Name {
		warnings = append(warnings, fmt.Sprintf("profile %s has no model; this one is from %s", s.Profile.Name, m.From))
	}
	return m, warnings, nil
}
