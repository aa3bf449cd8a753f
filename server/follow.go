package server

import (
	"fmt"
	"slices"

	"github.com/convtune/convtune/internal/decide/workload"
)

// follow adopts the store's present contents.
func (s *Server) follow() error {
	snap, err := s.store.Snapshot()
	old := s.view.Load()
	if err != nil || old.snap == snap {
		return err
	}
	for _, p := range snap.Profiles {
		s.metrics.addProfile(p.Name)
	}
	next := old.next(snap)
	if s.view.Store(next); old.snap != nil {
		for _, line := range changes(old, next, s.config.Profile) {
			s.config.Warn(line)
		}
	}
	return nil
}

// changes tells the operator of profiles that start or stop answering, and of those passed over.
func changes(old, next *view, defaultProfile string) (lines []string) {
	add := func(format string, args ...any) {
		if line := fmt.Sprintf(format, args...); !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	for _, p := range old.snap.Profiles {
		if !next.snap.Has(p.Name) {
			add("profile %s has left the store, and answers no more", p.Name)
		}
	}
	queries := map[query]bool{{}: true}
	for _, p := range next.snap.Profiles {
		queries[query{Workload: workload.Of(p.Settings)}] = true
	}
	for q := range queries {
		is, err := next.resolver(q, defaultProfile)
		if err != nil {
			continue
		}
		if was, err := old.resolver(q, defaultProfile); err != nil || was.Profile.Name != is.Profile.Name {
			add("answering from profile %s from here on", is.Profile.Name)
		}
		if name := next.newest(q); name != "" && name != is.Profile.Name && name != old.newest(q) {
			add("keeping profile %s wherever it suits, though %s is newer; to switch, restart with --profile %[2]s, or ask with profile=%[2]s", is.Profile.Name, name)
		}
	}
	return lines
}

// newest names the profile of this machine that a new server would answer from, if there is one.
func (v *view) newest(q query) string {
	r, err := (&view{snap: v.snap}).resolver(q, "")
	if err != nil || r.Foreign {
		return ""
	}
	return r.Profile.Name
}
