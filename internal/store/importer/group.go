package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/operator"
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
	return machine.Same(g.Machine, other.Machine) && g.Settings == other.Settings && operator.Same(g.Operator, other.Operator) &&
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
	var known *profile.Operator
	if stored, err := snap.Find(p.Name); err == nil {
		p.Backends, known = g.addTo(stored.Backends), stored.Operator
	}
	p.Operator = g.declare(known)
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

// declare closes the open ends of the operator's ranges. A field that is only ever 0 or 1
// is a switch, and any other has no upper end. A range takes in the stored one, lest its samples be lost.
func (g *group) declare(stored *profile.Operator) *profile.Operator {
	if g.Operator == nil {
		return nil
	}
	o := *g.Operator
	o.Fields = slices.Clone(o.Fields)
	low, high := slices.Repeat([]int{1}, len(o.Fields)), make([]int, len(o.Fields))
	for _, s := range g.samples {
		for i, v := range s.Fields.Values() {
			low[i], high[i] = min(low[i], v), max(high[i], v)
		}
	}
	continues := operator.Same(stored, &o)
	if continues && o.Work == (conv.Expression{}) {
		o.Work = stored.Work
	}
	for i, f := range o.Fields {
		if f.Min == -profile.FieldLimit {
			isSwitch := low[i] == 0 && high[i] == 1 || continues && low[i] >= 0 && high[i] <= 1 && stored.Fields[i].Max == 1
			if f.Min = min(low[i], f.Max); isSwitch && f.Max == profile.FieldLimit {
				f.Max = 1
			}
		}
		if continues {
			f.Min, f.Max = min(f.Min, stored.Fields[i].Min), max(f.Max, stored.Fields[i].Max)
		}
		o.Fields[i] = f
	}
	return &o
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
			excluded := !b.Inferred && !profile.Allows(b.Rule, s.Key())
			if excluded && stats.HasTime(m) && err == nil {
				err = fmt.Errorf("%s has a time on %v, but was declared to need %v; import the tables to a new profile, without their column declared_backends", b.Name, s.Key(), b.Rule)
			}
			return excluded
		})
	}
	return samples, err
}
