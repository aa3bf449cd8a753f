package resolve

import (
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/profile"
)

// maxBackends and maxName bound what a request can make a server keep.
const (
	maxBackends = 256
	maxName     = 200
)

// Backends are those that a caller has, by family or as [profile.Selects] has it. Nil stands for all.
type Backends []string

// Builtin is what the library and the network runner have.
var Builtin = Backends{FamilyBuiltin}

// ParseBackends reads names with commas between them.
func ParseBackends(list string) Backends {
	names := strings.Split(list, ",")
	for i, name := range names {
		names[i] = strings.TrimSpace(name)
	}
	return names
}

// Has reports whether the caller has the named configuration, or any of the named backend.
func (b Backends) Has(name string) bool {
	return b == nil || slices.Contains(b, Family(name)) ||
		slices.ContainsFunc(b, func(pattern string) bool { return profile.Selects(pattern, name) || profile.Selects(name, pattern) })
}

// Restrict returns a profile and its samples as if they had only the caller's backends.
func (b Backends) Restrict(p profile.Profile, samples []profile.Sample) (profile.Profile, []profile.Sample, error) {
	if len(b) == 0 {
		return p, samples, nil
	}
	if unknown := b.unknownTo(p.Backends); len(unknown) > 0 {
		return p, nil, fmt.Errorf("%w: profile %s has %.500v, and not %.200s", ErrNoBackend, p.Name, Backends(p.BackendNames()), unknown)
	}
	p.Backends = b.among(p.Backends)
	for i, backend := range p.Backends {
		if narrowed, named, err := backend.Narrow(b); err != nil {
			return p, nil, fmt.Errorf("%w: %w", ErrNoBackend, err)
		} else if named {
			p.Backends[i] = narrowed
		}
	}
	samples = slices.Clone(samples)
	for i, s := range samples {
		samples[i] = narrow(s, b.Has)
	}
	return p, samples, nil
}

// For takes the names of built-in kernels to mean those, and leaves out the ones
// that cannot run the shape.
func (b Backends) For(shape conv.Shape) Backends {
	names := slices.DeleteFunc(slices.Clone(b), func(name string) bool { return Family(name) == FamilyBuiltin })
	for _, kernel := range Builtins("") {
		if b.Has(kernel.Name) && kernel.Rule.Allows(shape) {
			names = append(names, kernel.Name)
		}
	}
	return names
}

// String is the same for any order of the names.
func (b Backends) String() string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(b))), ",")
}

// Check refuses an empty list, an empty name, and more than a caller can have.
func (b Backends) Check() error {
	switch {
	case b != nil && len(b) == 0, slices.Contains(b, ""):
		return fmt.Errorf("%w: backends has an empty name; give names such as native,winograd, or leave it out", snapshot.ErrMismatch)
	case slices.ContainsFunc(b, func(name string) bool { return strings.Contains(name, ",") }):
		return fmt.Errorf("%w: a name in backends has a comma; list each name by itself", snapshot.ErrMismatch)
	case len(b) > maxBackends, slices.ContainsFunc(b, func(name string) bool { return len(name) > maxName }):
		return fmt.Errorf("%w: backends may have at most %d names of %d bytes", snapshot.ErrMismatch, maxBackends, maxName)
	}
	return nil
}

// among returns those of the list that the caller has.
func (b Backends) among(list []profile.Backend) []profile.Backend {
	return slices.DeleteFunc(slices.Clone(list), func(other profile.Backend) bool { return !b.Has(other.Name) })
}

// unknownTo returns the caller's names that match none of the list.
func (b Backends) unknownTo(list []profile.Backend) Backends {
	return slices.DeleteFunc(slices.Clone(b), func(name string) bool { return len(Backends{name}.among(list)) > 0 })
}

// narrow leaves in a sample only the backends that keep accepts.
func narrow(s profile.Sample, keep func(backend string) bool) profile.Sample {
	if lacks := func(m profile.Measurement) bool { return !keep(m.Backend) }; slices.ContainsFunc(s.Measurements, lacks) || len(s.Stale) > 0 {
		s.Measurements, s.Stale = slices.DeleteFunc(slices.Clone(s.Measurements), lacks), slices.DeleteFunc(slices.Clone(s.Stale), lacks)
	}
	return s
}
