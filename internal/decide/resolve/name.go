package resolve

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/profile"
)

// A family is all the backends of one worker that comes with convtune.
const (
	FamilyBuiltin = "builtin"
	FamilyOneDNN  = "onednn"
	FamilyTorch   = "torch"
)

// Family returns the family of a backend, or "" for one of the user's own workers.
// A family's name belongs to that family.
func Family(backend string) string {
	backend, _, _ = strings.Cut(backend, ":")
	if _, ok := kernels.Lookup(backend); ok || findInt8(backend) >= 0 || backend == FamilyBuiltin {
		return FamilyBuiltin
	}
	if prefix, _, _ := strings.Cut(backend, "."); prefix == FamilyOneDNN || prefix == FamilyTorch {
		return prefix
	}
	return ""
}

// NameFor returns the name of the profile that p's times go to. That is p's own
// name if it has one. Otherwise it is that of the latest profile of p's machine
// and settings that has p's backends, or else of one that p continues, or else a
// new name.
func NameFor(s *snapshot.Snapshot, p profile.Profile) string {
	if p.Name != "" {
		return p.Name
	}
	p = snapshot.Normalize(p)
	for _, fits := range []func(p, stored profile.Profile) bool{sameBackends, Continues} {
		found := filter(s, func(stored *snapshot.Profile) bool {
			return snapshot.Mismatch(stored.Profile, p) == nil && fits(p, stored.Profile)
		})
		if len(found) > 0 {
			return slices.MaxFunc(found, byAge).Name
		}
	}
	if name := deviceName(p); isDevice(p) && snapshot.CheckName(name) == nil && !s.Has(name) {
		return name
	}
	p.Name = readableName(p)
	return snapshot.FreeName(p, s.Has)
}

func sameBackends(a, b profile.Profile) bool { return slices.Equal(a.BackendNames(), b.BackendNames()) }

// Continues reports whether p is the stored profile with more backends, rather
// than another choice of libraries.
func Continues(p, stored profile.Profile) bool {
	switch {
	case IsTable(p): // only equal columns suggest that two tables have one source
		return false
	case isDevice(p): // each find-db file lists only the solvers that it happened to use
		return true
	}
	return len(missing(stored.Backends, p.Backends)) == 0 && slices.Equal(families(p), families(stored))
}

// missing returns the backends that are not among others.
func missing(backends, others []profile.Backend) (absent []profile.Backend) {
	for _, b := range backends {
		if !slices.ContainsFunc(others, func(other profile.Backend) bool { return other.Name == b.Name }) {
			absent = append(absent, b)
		}
	}
	return absent
}

func families(p profile.Profile) []string { return distinct(p, Family) }

// distinct returns the sorted set of keys of p's backends' names.
func distinct(p profile.Profile, key func(backend string) string) []string {
	keys := p.BackendNames()
	for i, name := range keys {
		keys[i] = key(name)
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// IsTable reports whether p was imported from a timing table.
func IsTable(p profile.Profile) bool {
	return p.Machine.CPU == machine.UnknownCPU || p.Machine.Arch == machine.UnknownArch
}

// isDevice reports whether p was imported from a file that names its device.
func isDevice(p profile.Profile) bool {
	return !IsTable(p) && isImported(p)
}

func isImported(p profile.Profile) bool {
	return slices.ContainsFunc(p.Backends, func(b profile.Backend) bool { return b.Inferred })
}

// deviceName is the device, with the settings that are not the default.
func deviceName(p profile.Profile) string {
	name := p.Machine.CPU
	if p.Settings.Layout != conv.NCHW {
		name += "-" + p.Settings.Layout.String()
	}
	return strings.Join(append([]string{name}, workload.Of(p.Settings).Special()...), "-")
}

var nameWord = regexp.MustCompile(`[a-z0-9]+`)

// readableName gives the device or else the CPU and its core, the threads, and whatever else is not the default.
func readableName(p profile.Profile) string {
	words := firstWords(strings.Join(machine.ModelWords(p.Machine.CPU), " "), 4)
	words = append(words, firstWords(p.Machine.Core, 3)...)
	if p.Machine.Device != "" {
		words = firstWords(p.Machine.Device, 4)
	}
	words = append(words, fmt.Sprint("t", p.Settings.Threads))
	if p.Settings.Layout != conv.NCHW {
		words = append(words, p.Settings.Layout.String())
	}
	words = append(words, firstWords(strings.Join(workload.Of(p.Settings).Special(), " "), 4)...)
	if p.Settings.IncludeSetup {
		words = append(words, "setup")
	}
	if short := shortBackendNames(p); len(short) <= 3 && !slices.Equal(short, []string{FamilyBuiltin}) {
		words = append(words, firstWords(strings.Join(short, " "), 3)...)
	}
	return fmt.Sprintf("%.90s", strings.Join(words, "-"))
}

// shortBackendNames shortens torch.native and its like to torch, and the full
// set of built-in backends to builtin.
func shortBackendNames(p profile.Profile) []string {
	allBuiltin := !slices.ContainsFunc(Builtins(cmp.Or(p.Settings.DType, profile.Float32)), func(b profile.Backend) bool {
		_, ok := p.Backend(b.Name)
		return !ok
	})
	return distinct(p, func(name string) string {
		if allBuiltin && Family(name) == FamilyBuiltin {
			return FamilyBuiltin
		}
		prefix, _, _ := strings.Cut(name, ".")
		return prefix
	})
}

func firstWords(text string, n int) []string { return nameWord.FindAllString(strings.ToLower(text), n) }
