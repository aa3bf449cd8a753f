package server

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/internal/store"
)

const maxSelections = 256

// view is a snapshot of the store, with the selections made from it so far.
type view struct {
	snap       *snapshot.Snapshot
	seniority  snapshot.Seniority
	selections *lru.Cache[query, *selection]
}

// next returns the view of a later snapshot.
func (v *view) next(snap *snapshot.Snapshot) *view {
	selections, _ := lru.New[query, *selection](maxSelections) // fails only for a size below 1
	return &view{snap, v.seniority.After(snap), selections}
}

// query is the part of a request that selects among profiles.
type query struct {
	Profile  string      `json:"profile"`
	Backends backendList `json:"backends"`
	CPU      string      `json:"cpu"`
	Threads  int         `json:"threads"`
	Layout   string      `json:"layout"`
	workload.Workload

	anyWorkload bool
}

// backendList holds a caller's backends as text, so that a query can be a key.
type backendList string

func (l *backendList) set(names resolve.Backends) error {
	*l = backendList(names.String())
	return names.Check()
}

func (l *backendList) UnmarshalJSON(data []byte) error {
	var names []string
	if json.Unmarshal(data, &names) != nil {
		return fmt.Errorf(`%w: backends must be a list of names, like ["native","winograd"]`, snapshot.ErrMismatch)
	}
	if names == nil { // null
		return nil
	}
	return l.set(names)
}

// selection is the resolver that a query gets from a view.
type selection struct {
	*resolve.Resolver
	id           uint64 // is not zero
	scope        store.Scope
	sharedInputs uint64
}

func (s *Server) selection(q query) (*selection, error) {
	v := s.view.Load()
	if known, ok := v.selections.Get(q); ok {
		return known, nil
	}
	r, err := v.resolver(q, s.config.Profile)
	if err != nil {
		return nil, err
	}
	made := &selection{r, rand.Uint64() | 1, store.Scope{Profile: r.Profile.Name, Backends: string(q.Backends)}, sharedInputs(*r)}
	if r.Foreign {
		made.scope.Fallback, made.scope.Layout = true, r.Profile.Settings.Layout
	}
	v.selections.Add(q, made)
	return made, nil
}

func (v *view) resolver(q query, defaultProfile string) (*resolve.Resolver, error) {
	wanted := resolve.Query{
		Machine: machine.This(), CPU: q.CPU, Profile: q.Profile, Default: defaultProfile, Seniority: v.seniority,
		Threads: q.Threads, Workload: q.Workload, AnyWorkload: q.anyWorkload,
	}
	if q.Backends != "" {
		wanted.Backends = resolve.ParseBackends(string(q.Backends))
	}
	if q.Layout != "" {
		wanted.Layout = new(conv.Layout)
		if err := wanted.Layout.UnmarshalText([]byte(q.Layout)); err != nil {
			return nil, badRequest("%v", err)
		}
	}
	return resolve.Select(v.snap, wanted)
}
