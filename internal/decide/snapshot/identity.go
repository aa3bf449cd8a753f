package snapshot

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/operator"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/profile"
)

// Embedded stands for the embedded models where a profile's name would.
const Embedded = "embedded"

var (
	validName  = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.+-]*$`) // a count in here would slow every start
	hashSuffix = regexp.MustCompile(`^-[0-9a-f]{6}$`)
)

// CheckName reports whether a profile may be given this name.
func CheckName(name string) error {
	if name == Embedded {
		return fmt.Errorf("profile name %q is reserved for the embedded model", name)
	}
	if !validName.MatchString(name) || utf8.RuneCountInString(name) > 100 {
		return fmt.Errorf("profile name %.110q must be at most 100 letters, digits and _.+-, and not start with .+-", name)
	}
	return nil
}

// FreeName returns p's name, with a hash of p added if that name is taken.
func FreeName(p profile.Profile, taken func(name string) bool) string {
	name := plainName(p)
	for sum := nameHash(p); taken(name); sum = sha256.Sum256(sum[:]) {
		name = fmt.Sprintf("%.90s-%.3x", plainName(p), sum)
	}
	return name
}

// SharesName reports whether name is p's, but for a hash that [FreeName] added to either.
func SharesName(name string, p profile.Profile) bool {
	suffix, ok := strings.CutPrefix(name, fmt.Sprintf("%.90s", plainName(p)))
	return name == p.Name || name == plainName(p) || ok && hashSuffix.MatchString(suffix)
}

func plainName(p profile.Profile) string {
	return strings.TrimSuffix(p.Name, fmt.Sprintf("-%.3x", nameHash(p)))
}

// nameHash must not change, since users' scripts hold names that were made with it.
func nameHash(p profile.Profile) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%s (%s), threads=%d, layout=%s, dtype=%s, include-setup=%t, backends %q%s",
		p.Machine.CPU, p.Machine.Fingerprint(), p.Settings.Threads, p.Settings.Layout, p.Settings.DType,
		p.Settings.IncludeSetup, p.BackendNames(), p.Settings.Pass+p.Settings.Device+p.Settings.Operator))
}

// Normalize returns p with its backends sorted and its settings' defaults filled in.
func Normalize(p profile.Profile) profile.Profile {
	p.Backends = slices.SortedFunc(slices.Values(p.Backends), func(a, b profile.Backend) int { return strings.Compare(a.Name, b.Name) })
	p.Settings = workload.Of(p.Settings).In(p.Settings)
	p.Settings.Threads = cmp.Or(p.Settings.Threads, 1)
	return p
}

// Mismatch returns nil if p's times may go to the stored profile: a profile's
// identity is its machine, its settings and its operator's fields. The error names what differs.
func Mismatch(stored, p profile.Profile) error {
	differs := func(was, is any) error {
		return fmt.Errorf("%w: profile %s is for %v, but these times are for %v; choose another name", ErrMismatch, stored.Name, was, is)
	}
	if was, is := FirstDifference(stored.Settings, p.Settings); was != is {
		return differs(was, is)
	}
	if !operator.Same(stored.Operator, p.Operator) {
		return differs(operator.Describe(stored.Operator), operator.Describe(p.Operator))
	}
	if !machine.Same(stored.Machine, p.Machine) {
		return differs(describeMachine(stored.Machine), describeMachine(p.Machine))
	}
	return nil
}

func describeMachine(m profile.Machine) string {
	return fmt.Sprintf("%s (%s)", machine.Name(m), m.Fingerprint())
}

// FirstDifference returns a setting of a and of b as its flag spells it, or "" twice if none differs.
func FirstDifference(a, b profile.Settings) (ofA, ofB string) {
	others := describeSettings(b)
	for i, setting := range describeSettings(a) {
		if setting != others[i] {
			return setting, others[i]
		}
	}
	return "", ""
}

// describeSettings lists every setting as its flag spells it, such as "threads=4".
func describeSettings(s profile.Settings) (settings []string) {
	w := workload.Of(s)
	s.Pass, s.Device, s.Operator = w.Pass, w.Device, w.Operator
	for field, value := range reflect.ValueOf(s).Fields() {
		settings = append(settings, fmt.Sprintf("%s=%v", strings.ReplaceAll(jsonName(field), "_", "-"), value))
	}
	return settings
}

// UnknownSettings lists the settings in a profile's JSON that this version does
// not have, such as "math=tf32", or returns "". A setting is left out or
// zero at its default, so any that is listed sets the profile's times apart from
// all that this version can measure or ask for.
func UnknownSettings(profileJSON []byte) string {
	var p struct{ Settings map[string]any }
	_ = json.Unmarshal(profileJSON, &p) // the caller decodes it too, and reports what is wrong
	for field := range reflect.TypeFor[profile.Settings]().Fields() {
		delete(p.Settings, jsonName(field))
	}
	var unknown []string
	for _, name := range slices.Sorted(maps.Keys(p.Settings)) {
		if value := p.Settings[name]; value != nil && !reflect.ValueOf(value).IsZero() {
			unknown = append(unknown, fmt.Sprintf("%s=%v", name, value))
		}
	}
	return strings.Join(unknown, ", ")
}

// UnknownSettingsError is why a profile with [UnknownSettings] cannot be used.
func UnknownSettingsError(name, settings string) error {
	return fmt.Errorf("%w: profile %s is for %.200q, which only a newer convtune knows; upgrade it", ErrMismatch, name, settings)
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}
