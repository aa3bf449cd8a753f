package machine

import (
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/profile"
)

// UnknownArch marks a CPU of which only the name is known.
const UnknownArch = "unknown"

// Named returns the machine that a user has named, as /proc/cpuinfo does.
func Named(cpu string) profile.Machine {
	return profile.Machine{CPU: strings.Join(strings.Fields(cpu), " "), Arch: UnknownArch}
}

// Name returns the CPU's name, with the kind of core and the device if there are any.
func Name(m profile.Machine) string {
	if m.Device != "" {
		return m.Device + " beside " + cpuName(m)
	}
	return cpuName(m)
}

func cpuName(m profile.Machine) string { return strings.TrimSpace(m.CPU + " " + m.Core) }

var (
	nameWord = regexp.MustCompile(`[\pL\pN]+`)
	// nameNoise is what a CPU's name says besides its make and model.
	nameNoise = regexp.MustCompile(`\((r|tm)\)|@.*|\bwith .*|\b(\d+-cores?|\d+th gen|cpu|processor)\b`)
)

// ModelWords returns the make and the model in a CPU's name, in lower case.
func ModelWords(cpu string) []string {
	return nameWord.FindAllString(nameNoise.ReplaceAllString(strings.ToLower(cpu), " "), -1)
}

// HasName reports whether m goes by that name. On Arm, where /proc/cpuinfo has
// none, the core's name serves.
func HasName(m profile.Machine, cpu string) bool {
	words := ModelWords(cpu)
	return len(words) > 0 && slices.ContainsFunc([]string{m.CPU, m.Core, cpuName(m)}, func(name string) bool {
		return slices.Equal(ModelWords(name), words)
	})
}

// nameDistance is [Distance] where only names can be compared. Among names with
// as many words in common, a longer common start, as of a model number, is nearer.
func nameDistance(a, b profile.Machine) float64 {
	if a.Arch == UnknownArch && HasName(b, a.CPU) || b.Arch == UnknownArch && HasName(a, b.CPU) {
		return 0
	}
	wordsA, wordsB := ModelWords(cpuName(a)), ModelWords(cpuName(b))
	textA, textB, common := strings.Join(wordsA, " "), strings.Join(wordsB, " "), 0
	for common < min(len(textA), len(textB)) && textA[common] == textB[common] {
		common++
	}
	// The scale sets a name with nothing in common as far off as another architecture.
	return 16*unshared(wordsA, wordsB) + 1/float64(1+common)
}
