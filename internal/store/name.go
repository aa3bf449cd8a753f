package store

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/internal/snapshot"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/profile"
)

var (
	validName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.+-]{0,99}$`)
	nameWord  = regexp.MustCompile(`[a-z0-9]+`)
	// cpuNoise is what a CPU's name says besides its make and model.
	cpuNoise = regexp.MustCompile(`\((r|tm)\)|@.*|\bwith .*|\b(\d+-cores?|\d+th gen|cpu|processor)\b`)
)

// CheckName reports whether a profile may be given this name.
func CheckName(name string) error {
	if name == resolve.Embedded {
		return fmt.Errorf("profile name %q is reserved for the embedded model", name)
	}
	if !validName.MatchString(name) {
		return fmt.Errorf("profile name %.110q must be at most 100 letters, digits and _.+-, and not start with .+-", name)
	}
	return nil
}

// nameFor returns the name under which p belongs, or why it cannot be stored.
func (s *state) nameFor(p profile.Profile) (string, error) {
	names := p.BackendNames()
	if len(names) == 0 || names[0] == "" || len(slices.Compact(slices.Clone(names))) < len(names) {
		return "", fmt.Errorf("a profile needs backends with distinct names, but has %q", names)
	}
	if p.Name == "" {
		return s.defaultName(p), nil
	}
	if e, ok := s.entries[p.Name]; ok && tuningContext(e.profile()) != tuningContext(p) {
		return "", fmt.Errorf("%w: profile %s is for %s, but these times are for %s; choose another name",
			snapshot.ErrMismatch, p.Name, tuningContext(e.profile()), tuningContext(p))
	}
	return p.Name, CheckName(p.Name)
}

// defaultName is that of the latest profile with p's context, or else a new one.
func (s *state) defaultName(p profile.Profile) string {
	var latest profile.Profile
	for _, name := range s.names() {
		if other := s.entries[name].profile(); tuningContext(other) == tuningContext(p) && other.Updated.After(latest.Updated) {
			latest = other
		}
	}
	p.Name = readableName(p)
	return cmp.Or(latest.Name, s.placeFor(p))
}

// placeFor returns p's name, marked with a hash if another context has taken it.
func (s *state) placeFor(p profile.Profile) string {
	sum := sha256.Sum256([]byte(tuningContext(p)))
	mark := fmt.Sprintf("-%x", sum[:3])
	plain := strings.TrimSuffix(p.Name, mark)
	marked := fmt.Sprintf("%.90s%s", plain, mark)
	e, taken := s.entries[plain]
	if taken && tuningContext(e.profile()) == tuningContext(p) {
		return plain
	}
	if taken || s.entries[marked] != nil {
		return marked
	}
	return plain
}

// tuningContext spells out what two profiles must share for their times to mix.
func tuningContext(p profile.Profile) string {
	return fmt.Sprintf("%s (%s), threads=%d, layout=%s, dtype=%s, include-setup=%t, backends %q",
		p.Machine.CPU, p.Machine.Fingerprint(), p.Settings.Threads, p.Settings.Layout, p.Settings.DType,
		p.Settings.IncludeSetup, p.BackendNames())
}

// readableName gives the CPU and the threads, and whatever else is not the default.
func readableName(p profile.Profile) string {
	words := firstWords(cpuNoise.ReplaceAllString(strings.ToLower(p.Machine.CPU), " "), 4)
	words = append(words, fmt.Sprint("t", p.Settings.Threads))
	if p.Settings.Layout != conv.NCHW {
		words = append(words, p.Settings.Layout.String())
	}
	if p.Settings.DType != profile.Float32 {
		words = append(words, firstWords(p.Settings.DType, 1)...)
	}
	if p.Settings.IncludeSetup {
		words = append(words, "setup")
	}
	if families := backendFamilies(p); len(families) <= 3 && !slices.Equal(families, []string{"builtin"}) {
		words = append(words, firstWords(strings.Join(families, " "), 3)...)
	}
	return fmt.Sprintf("%.90s", strings.Join(words, "-"))
}

// backendFamilies shortens torch.native and its like to torch, and the full set
// of built-in backends to builtin.
func backendFamilies(p profile.Profile) []string {
	allBuiltIn := !slices.ContainsFunc(kernels.Backends(), func(b kernels.Backend) bool {
		_, ok := p.Backend(b.Name)
		return !ok
	})
	families := p.BackendNames()
	for i, name := range families {
		families[i], _, _ = strings.Cut(name, ".")
		if _, builtIn := kernels.Lookup(name); builtIn && allBuiltIn {
			families[i] = "builtin"
		}
	}
	slices.Sort(families)
	return slices.Compact(families)
}

func firstWords(text string, n int) []string { return nameWord.FindAllString(strings.ToLower(text), n) }
