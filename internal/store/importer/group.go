package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/stats"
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
func (g *group) write(tx *store.Tx) (name string, err error) {
	snap := tx.Snapshot()
	p := g.Profile
	p.Backends = g.addTo(nil)
	p.Name = resolve.NameFor(snap, p)
	if stored, err := snap.Find(p.Name); err == nil {
		p.Backends = g.addTo(stored.Backends)
	}
	stored, err := tx.Ensure(p)
	if err != nil {
		return "", err
	}
	samples, err := withinRules(stored.Profile, g.samples)
	if err != nil {
		return "", err
	}
	return p.Name, tx.Import(p.Name, samples...)
}

// addTo returns the stored backends and those of the tables, sorted. A table's
// declaration replaces another, but a backend without one stays so. Training learns
// its rule, so any that was inferred from fewer samples goes.
func (g *group) addTo(stored []profile.Backend) []profile.Backend {
	all, declared := map[string]profile.Backend{}, map[string]profile.Backend{}
	for _, b := range stored {
		if b.Inferred {
			b.Rule = nil
		} else {
			declared[b.Name] = b
		}
		all[b.Name] = b
	}
	for _, t := range g.tables {
		for _, b := range t.Declared {
			declared[b.Name] = b
		}
	}
	for _, name := range g.backends() {
		backend, _ := profile.SplitName(name)
		b, ok := declared[name]
		if !ok {
			b = declared[backend]
		}
		if _, has := b.Configuration(name); has && !all[name].Inferred {
			all[b.Name] = b
		} else if old, has := all[name]; !has || old.Inferred {
			sparse := slices.ContainsFunc(g.tables, func(t *formats.Table) bool { return t.Sparse })
			all[name] = profile.Backend{Name: name, Inferred: true, Sparse: sparse || old.Sparse}
		}
	}
	return slices.SortedFunc(maps.Values(all), func(a, b profile.Backend) int { return cmp.Compare(a.Name, b.Name) })
}

// withinRules drops the refusals that a declared rule explains, and refuses a time that it forbids.
func withinRules(p profile.Profile, samples []profile.Sample) (_ []profile.Sample, err error) {
	if !slices.ContainsFunc(p.Backends, func(b profile.Backend) bool { return !b.Inferred }) {
		return samples, nil
	}
	backends := map[string]profile.Backend{}
	samples = slices.Clone(samples)
	for i, s := range samples {
		samples[i].Measurements = slices.DeleteFunc(slices.Clone(s.Measurements), func(m profile.Measurement) bool {
			b, known := backends[m.Backend]
			if !known {
				b, _ = p.Backend(m.Backend)
				backends[m.Backend] = b
			}
			excluded := !b.Inferred && !b.Rule.Allows(s.Shape)
			if excluded && stats.HasTime(m) && err == nil {
				err = fmt.Errorf("%s has a time on %v, but was declared to need %v; import the tables to a new profile, without their column declared_backends", b.Name, s.Shape, b.Rule)
			}
			return excluded
		})
	}
	return samples, err
}
