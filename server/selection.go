package server

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/machine"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/internal/snapshot"
	"github.com/convtune/convtune/internal/store"
)

const maxSelections = 256

// view is a snapshot of the store, with the selections made from it so far.
type view struct {
	id         uint64
	snap       *snapshot.Snapshot
	selections *lru.Cache[query, *selection]
}

func newView(snap *snapshot.Snapshot) *view {
	selections, _ := lru.New[query, *selection](maxSelections) // fails only for a size below 1
	return &view{newID(), snap, selections}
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
	id           uint64
	scope        store.Scope
	sharedInputs uint64
}

func (s *Server) selection(q query) (*selection, error) {
	q.Profile = cmp.Or(q.Profile, s.config.Profile)
	v := s.view.Load()
	if known, ok := v.selections.Get(q); ok {
		return known, nil
	}
	r, err := q.resolver(v.snap)
	if err != nil {
		return nil, err
	}
	made := &selection{r, newID(), store.Scope{Profile: r.Profile.Name}, sharedInputs(*r)}
	if r.Foreign {
		made.scope.Fallback, made.scope.Layout = true, r.Profile.Settings.Layout
	}
	v.selections.Add(q, made)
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

// export returns what `convtune export` would, except that a profile without a
// model gets its fallback and a warning, as released clients expect.
func (s *selection) export() (resolve.Export, error) {
	e, err := s.Export(nil, nil)
	if err == nil || len(s.Models) == 0 {
		return e, err
	}
	m := s.Models[0]
	warning := fmt.Sprintf("profile %s has no model; this one is from %s", s.Profile.Name, m.From)
	return resolve.Export{Profile: m.From, Model: m.Model, Warnings: append(slices.Clip(s.Warnings), warning)}, nil
}
