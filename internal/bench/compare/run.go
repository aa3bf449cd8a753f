package compare

import (
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

// noTime is the status of a table's empty cell, or of a shape outside a backend's rule.
const noTime profile.Status = "no time"

// Run is one side of a comparison. A timing table leaves Machine and Settings zero.
type Run struct {
	Machine   profile.Machine
	Settings  profile.Settings
	Operator  *profile.Operator
	Stated    formats.Settings  // what a table says of its settings
	Inputs    string            // the sizes of a whole network's
	Instances int               // that ran at once; 0 if unknown
	Backends  []profile.Backend // all that were tried, even if they have no time
	Samples   []profile.Sample
	Warnings  []string // about its times
	// Partial says that a missing backend's measurement may just not have been taken yet, as
	// in a profile after an upgrade. Otherwise it is a failure.
	Partial bool
}

func (r Run) isTable() bool { return r.Settings == profile.Settings{} }

// stated returns all that is known of the run's settings.
func (r Run) stated() formats.Settings {
	if r.isTable() {
		return r.Stated
	}
	return formats.SettingsOf(r.Settings)
}

func (r Run) wasBusy() bool {
	return slices.ContainsFunc(r.Warnings, func(w string) bool { return strings.HasPrefix(w, measure.BusyWarning) })
}

func (r Run) backend(name string) profile.Backend {
	for _, b := range r.Backends {
		if b.Name == name {
			return b
		}
	}
	return profile.Backend{}
}

// grouped makes one backend of the configurations that a table lists one by one.
func (r Run) grouped() Run {
	listed := r.Backends
	r.Backends = nil
	for _, b := range listed {
		if name := backendOf(b.Name); name != b.Name {
			b = profile.Backend{Name: name, Version: b.Version, Inferred: true}
		}
		if r.backend(b.Name).Name == "" {
			r.Backends = append(r.Backends, b)
		}
	}
	return r
}

func backendOf(configuration string) string {
	name, _ := profile.SplitName(configuration)
	return name
}

func sharedBackends(a, b Run) []string {
	var names []string
	for _, backend := range a.Backends {
		if b.backend(backend.Name).Name != "" {
			names = append(names, backend.Name)
		}
	}
	slices.Sort(names)
	return names
}

// match pairs the runs' shapes, and says what has no counterpart.
func match(before, after Run) (pairs []pair, warnings []string) {
	order, was := merge(before)
	_, now := merge(after)
	unmatched := 0
	for _, shape := range order {
		if sample, ok := now[shape]; ok {
			p := newPair(was[shape], sample, after.Backends)
			pairs, unmatched = append(pairs, p), unmatched+p.unmatched
		}
	}
	warnings = mismatches(before, after)
	if onlyOld, onlyNew := len(was)-len(pairs), len(now)-len(pairs); onlyOld+onlyNew > 0 {
		warnings = append(warnings, fmt.Sprintf("shapes not compared: %d only in the old run, %d only in the new", onlyOld, onlyNew))
	}
	if unmatched > 0 {
		warnings = append(warnings, fmt.Sprintf("times not compared: %d of configurations that only one run timed on that shape", unmatched))
	}
	return pairs, warnings
}

func mismatches(before, after Run) []string {
	warnings := []string{}
	if a, b := before.Machine, after.Machine; a.CPU != "" && b.CPU != "" && !machine.Same(a, b) {
		warnings = append(warnings, fmt.Sprintf("the machines differ: %s, then %s", machine.Name(a), machine.Name(b)))
	}
	if a, b := before.Settings, after.Settings; !before.isTable() && !after.isTable() && a != b {
		warnings = append(warnings, fmt.Sprintf("the settings differ: %+v, then %+v", a, b))
	} else if a, b := before.stated(), after.stated(); a.Conflict(b) != "" {
		warnings = append(warnings, fmt.Sprintf("the settings differ: %s, then %s", a.Conflict(b), b.Conflict(a)))
	}
	if a, b := before.Instances, after.Instances; a > 0 && b > 0 && a != b {
		warnings = append(warnings, fmt.Sprintf("the instances differ: %d, then %d", a, b))
	}
	for _, name := range sharedBackends(before, after) {
		if a, b := before.backend(name), after.backend(name); !a.Inferred && !b.Inferred && a.Params.String() != b.Params.String() {
			warnings = append(warnings, fmt.Sprintf("the parameters of %s differ: %.200q, then %.200q", name, a.Params, b.Params))
		}
	}
	for _, side := range []struct {
		name       string
		run, other Run
	}{{"old", before, after}, {"new", after, before}} {
		for _, warning := range side.run.Warnings {
			warnings = append(warnings, fmt.Sprintf("the %s run warned: %.300s", side.name, warning))
		}
		for _, b := range side.run.Backends {
			if side.other.backend(b.Name).Name == "" {
				warnings = append(warnings, fmt.Sprintf("backend %s is only in the %s run", b.Name, side.name))
			}
		}
	}
	return warnings
}

// merge gives each shape one sample, and marks the backends that should have a time there but lack one.
func merge(r Run) (order []profile.Shape, merged map[profile.Shape]profile.Sample) {
	merged = map[profile.Shape]profile.Sample{}
	for _, s := range stats.Merge(r.Samples) {
		tried := byBackend(s)
		for _, b := range r.Backends {
			if tried[b.Name] == nil && (!r.Partial || !b.Inferred && !b.Supports(s.Key())) {
				s.Measurements = append(s.Measurements, profile.Measurement{Backend: b.Name, Status: noTime})
			}
		}
		order, merged[s.Key()] = append(order, s.Key()), s
	}
	return order, merged
}
