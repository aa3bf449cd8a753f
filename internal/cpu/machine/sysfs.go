package machine

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/convtune/convtune/profile"
)

// intelCores are the kinds of core of a hybrid Intel CPU, fastest first. Linux
// lists the CPUs of each under its performance monitoring unit.
var intelCores = []struct{ unit, name string }{
	{"cpu_core", "P-core"}, {"cpu_atom", "E-core"}, {"cpu_lowpower", "LPE-core"},
}

// readTopology sorts the allowed CPUs into kinds. Those whose core sysfs does not
// name are described by base.
func readTopology(root fs.FS, base profile.Machine, allowed []int) Topology {
	sys := sysfs{root}
	var t Topology
	unnamed := Kind{Machine: base, Cores: map[int]int{}}
	for _, cpu := range allowed {
		unnamed.Cores[cpu] = sys.physicalCore(cpu)
	}
	groups := sys.intelGroups
	if base.Arch == "arm64" {
		groups = sys.armGroups
	}
	for _, g := range groups() {
		k := Kind{Machine: base, Cores: map[int]int{}}
		k.Machine.Core = g.name
		// Cores of one name may differ in their caches, so the affinity must not choose which is asked.
		k.Machine.L1, k.Machine.L2, k.Machine.L3 = sys.dataCaches(g.cpus[0])
		for _, cpu := range g.cpus {
			if core, ok := unnamed.Cores[cpu]; ok {
				k.Cores[cpu] = core
				delete(unnamed.Cores, cpu)
			}
		}
		if len(k.Cores) > 0 {
			t = append(t, k)
		}
	}
	if len(unnamed.Cores) > 0 || len(t) == 0 {
		t = append(t, unnamed)
	}
	return t
}

// sysfs reads Linux's /sys. A file that is missing reads as empty.
type sysfs struct{ root fs.FS }

// coreGroup is all of a machine's CPUs that have one kind of core.
type coreGroup struct {
	name string
	cpus []int
}

// intelGroups returns the groups fastest first, or none unless the CPU is hybrid.
func (s sysfs) intelGroups() (groups []coreGroup) {
	for _, core := range intelCores {
		if cpus := s.cpuList("devices/" + core.unit + "/cpus"); cpus != nil {
			groups = append(groups, coreGroup{core.name, cpus})
		}
	}
	return groups
}

// armGroups returns the groups fastest first.
func (s sysfs) armGroups() (groups []coreGroup) {
	for _, cpu := range s.cpuList("devices/system/cpu/online") {
		midr, err := strconv.ParseUint(s.text(cpuPath(cpu, "regs/identification/midr_el1")), 0, 64)
		if err != nil {
			return nil
		}
		name := armCore(midr)
		if i := slices.IndexFunc(groups, func(g coreGroup) bool { return g.name == name }); i >= 0 {
			groups[i].cpus = append(groups[i].cpus, cpu)
		} else {
			groups = append(groups, coreGroup{name, []int{cpu}})
		}
	}
	// Capacities are all equal where the firmware gives none.
	speed := func(g coreGroup) []int {
		return []int{s.number(cpuPath(g.cpus[0], "cpu_capacity")), s.number(cpuPath(g.cpus[0], "cpufreq/cpuinfo_max_freq"))}
	}
	slices.SortStableFunc(groups, func(a, b coreGroup) int { return slices.Compare(speed(b), speed(a)) })
	return groups
}

func (s sysfs) physicalCore(cpu int) int {
	if siblings := s.cpuList(cpuPath(cpu, "topology/thread_siblings_list")); siblings != nil {
		return siblings[0]
	}
	return cpu
}

// dataCaches returns sizes in bytes, 0 where unknown.
func (s sysfs) dataCaches(cpu int) (l1, l2, l3 int) {
	sizes := map[int]int{}
	caches, _ := fs.Glob(s.root, cpuPath(cpu, "cache/index*")) // the pattern is valid
	for _, dir := range caches {
		if s.text(dir+"/type") != "Instruction" {
			kib, _ := strconv.Atoi(strings.TrimSuffix(s.text(dir+"/size"), "K"))
			sizes[s.number(dir+"/level")] = kib << 10
		}
	}
	return sizes[1], sizes[2], sizes[3]
}

func cpuPath(cpu int, file string) string {
	return fmt.Sprintf("devices/system/cpu/cpu%d/%s", cpu, file)
}

func (s sysfs) text(path string) string { return readText(s.root, ".", path) }

func (s sysfs) number(path string) int {
	n, _ := strconv.Atoi(s.text(path))
	return n
}

func (s sysfs) cpuList(path string) []int {
	cpus, _ := ParseCores(s.text(path))
	return cpus
}
