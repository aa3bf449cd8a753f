package machine

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/convtune/convtune/profile"
)

// Topology lists kinds of core, fastest first. Most machines have one, and none has fewer.
type Topology []Kind

// Kind is a set of CPUs whose cores are alike.
type Kind struct {
	Machine profile.Machine
	// Cores maps each CPU to its physical core, which is named after the
	// lowest-numbered of its sibling CPUs.
	Cores map[int]int
}

// CPUs returns the kind's CPUs in order.
func (k Kind) CPUs() []int { return slices.Sorted(maps.Keys(k.Cores)) }

// Select returns the kind that all the CPUs belong to, or the fastest if there are none.
func (t Topology) Select(cpus []int) (Kind, error) {
	selected := 0
	for n, cpu := range cpus {
		i := slices.IndexFunc(t, func(k Kind) bool { _, ok := k.Cores[cpu]; return ok })
		if i < 0 {
			return Kind{}, fmt.Errorf("CPU %d is not among those that this process may use: %v", cpu, t)
		}
		if n > 0 && i != selected {
			return Kind{}, fmt.Errorf("CPUs %d and %d are different kinds of core, whose times must not mix; choose from one of: %v", cpus[0], cpu, t)
		}
		selected = i
	}
	return t[selected], nil
}

// String lists the CPUs of each kind, as in "P-core 0-7; E-core 8-15".
func (t Topology) String() string {
	lists := make([]string, len(t))
	for i, k := range t {
		lists[i] = strings.TrimSpace(k.Machine.Core + " " + formatCores(k.CPUs()))
	}
	return strings.Join(lists, "; ")
}
