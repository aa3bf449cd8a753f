package formats

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
)

// Reasons to skip a record, which several formats share.
const (
	skipVolumetric = "3-D"
	skipInvalid    = "invalid"
	skipTruncated  = "truncated"
)

// counts keeps its keys in order of appearance. Past a few, it counts the rest as one.
type counts struct {
	keys []string
	n    []int
}

func (c *counts) add(key string, n int) {
	const maxKeys = 20
	i := slices.Index(c.keys, key)
	switch {
	case i >= 0:
		c.n[i] += n
	case len(c.keys) >= maxKeys && key != "others":
		c.add("others", n)
	default:
		c.keys, c.n = append(c.keys, strings.Clone(key)), append(c.n, n)
	}
}

// tally counts what a reader passes over, so that none of it goes in silence: the
// records that it skips, and the settings that a shape cannot carry.
type tally struct {
	wanted        Settings // by the command
	skipped       counts
	invalid       error // the first such record
	otherSettings counts
}

func (t *tally) skip(reason string) { t.skipped.add(reason, 1) }

// skipBad counts a record that gave no shape. That is no error where a program
// wrote the file, since the user cannot correct it.
func (t *tally) skipBad(line int, err error) {
	if errors.Is(err, conv.ErrVolumetric) {
		t.skip(skipVolumetric)
		return
	}
	if t.skip(skipInvalid); t.invalid == nil {
		t.invalid = atLine(line, err)
	}
}

func (t *tally) pass() string { return cmp.Or(t.wanted.Pass, forward) }

// takes reports whether a record of these passes is wanted, and else counts it.
// One that names none is of any pass.
func (t *tally) takes(passes ...string) bool {
	switch {
	case len(passes) == 0, passes[0] == "", slices.Contains(passes, t.pass()):
		return true
	case t.pass() == forward:
		t.skip(backward)
	default:
		t.skip(passes[0])
	}
	return false
}

// note counts n shapes that were taken without their settings.
func (t *tally) note(stated Settings, n int) {
	wanted, defaults := t.wanted.fields(), defaultSettings.fields()
	for i, value := range stated.fields() {
		if *value != "" && *value != cmp.Or(*wanted[i], *defaults[i]) {
			t.otherSettings.add(settingNames[i]+" "+*value, n)
		}
	}
}

func (t *tally) describeSkipped() string {
	parts := make([]string, len(t.skipped.keys))
	for i, reason := range t.skipped.keys {
		if parts[i] = fmt.Sprintf("%d %s", t.skipped.n[i], reason); reason == skipInvalid {
			parts[i] += fmt.Sprintf(" (first at %v)", t.invalid)
		}
	}
	return "records skipped: " + strings.Join(parts, ", ")
}

// report warns of what was passed over, or fails if nothing was kept.
func (t *tally) report(o origin, kept int) error {
	nothing := "found no " + t.pass() + " 1-D or 2-D convolution"
	switch {
	case kept == 0 && t.skipped.keys == nil:
		return errors.New(nothing)
	case kept == 0 && slices.ContainsFunc(t.skipped.keys, func(reason string) bool { return passesByName[normalizeTitle(reason)] != "" }):
		return fmt.Errorf("%s; %s; choose another pass with --pass", nothing, t.describeSkipped())
	case kept == 0:
		return fmt.Errorf("%s; %s", nothing, t.describeSkipped())
	case t.skipped.keys != nil:
		o.warnf("%s", t.describeSkipped())
	}
	if t.otherSettings.keys != nil {
		parts := make([]string, len(t.otherSettings.keys))
		for i, setting := range t.otherSettings.keys {
			parts[i] = fmt.Sprintf("%s (%d)", setting, t.otherSettings.n[i])
		}
		o.warnf("some records are for %s. Only their shapes are taken; to tune or decide for such a setting, give its flag", strings.Join(parts, ", "))
	}
	return nil
}
