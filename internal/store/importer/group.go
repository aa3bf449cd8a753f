package importer

import (
	"fmt"
	"slices"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/profile"
)

// group is the timings that go to one profile.
type group struct {
	profile.Profile
	tables  []*formats.Table
	samples []profile.Sample // once they are merged
}

// joins reports whether two groups of a batch are for one profile. A name or a
// device makes that plain. Without either, only equal backends suggest one source.
func (g *group) joins(other *group) bool {
	return machine.Same(g.Machine, other.Machine) && g.Settings == other.Settings &&
		(g.Name != "" || !resolve.IsTable(g.Profile) || slices.Equal(g.backends(), other.backends()))
}

func (g *group) backends() (names []string) {
	for _, t := range g.tables {
		names = backendNames(names, t.Backends)
	}
	return names
}

func backendNames(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

func (g *group) merge(warn func(string)) {
	var repeats int
	if g.samples, repeats = formats.Merge(g.tables...); repeats > 0 {
		warn(fmt.Sprintf("%d times repeat the shape and backend of another; they are merged by their median", repeats))
	}
}

// write adds the group to its profile, which keeps the backends that it has.
// Their rules are inferred anew from the old and the new samples together.
func (g *group) write(tx *store.Tx) (name string, err error) {
	snap := tx.Snapshot()
	p := g.Profile
	for _, name := range g.backends() {
		p.Backends = append(p.Backends, profile.Backend{Name: name, Inferred: true})
	}
	p.Name = resolve.NameFor(snap, p)
	if stored, err := snap.Find(p.Name); err == nil {
		p.Backends = formats.InferBackends(backendNames(g.backends(), stored.BackendNames()), nil)
	}
	if _, err := tx.Ensure(p); err != nil {
		return "", err
	}
	if err := tx.Import(p.Name, g.samples...); err != nil {
		return "", err
	}
	stored, err := tx.Snapshot().Find(p.Name)
	if err != nil {
		return "", err
	}
	p.Backends = formats.InferBackends(p.BackendNames(), stored.Samples())
	_, err = tx.Ensure(p)
	return p.Name, err
}
