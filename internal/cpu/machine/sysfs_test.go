package machine

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

// sysTree makes a sysfs from rows of a CPU list and then files as name=content.
// A row without a list gives files from the root.
func sysTree(rows ...string) fstest.MapFS {
	tree := fstest.MapFS{}
	for _, row := range rows {
		list, files, _ := strings.Cut(row, ":")
		for file := range strings.FieldsSeq(files) {
			name, content, _ := strings.Cut(file, "=")
			data := &fstest.MapFile{Data: []byte(content + "\n")}
			if list == "" {
				tree[name] = data
				continue
			}
			for _, cpu := range testutil.Must(ParseCores(list)) {
				tree[cpuPath(cpu, name)] = data
			}
		}
	}
	return tree
}

func TestReadTopology(t *testing.T) {
	caches := func(l1, l2 int) string {
		return fmt.Sprintf(` cache/index0/type=Data cache/index0/level=1 cache/index0/size=%dK
			cache/index1/type=Instruction cache/index1/level=1 cache/index1/size=99K
			cache/index2/type=Unified cache/index2/level=2 cache/index2/size=%dK`, l1, l2)
	}
	const midr, siblings = " regs/identification/midr_el1=0x00000000", " topology/thread_siblings_list="
	ordinary := sysTree(":devices/system/cpu/online=0-3", "0-3:"+caches(32, 512), "0,2:"+siblings+"0,2", "1,3:"+siblings+"1,3")
	hybrid := sysTree(":devices/cpu_core/cpus=0-1 devices/cpu_atom/cpus=2-3", "0-1:"+caches(48, 1280)+siblings+"0-1", "2-3:"+caches(32, 2048))
	bigLittle := sysTree(":devices/system/cpu/online=0-3",
		"0-1:cpu_capacity=414 cpufreq/cpuinfo_max_freq=2400000"+midr+"412fd050"+caches(32, 128),
		"2:cpu_capacity=900 cpufreq/cpuinfo_max_freq=2200000"+midr+"414fd0b0"+caches(64, 256),
		"3:cpu_capacity=1024"+midr+"411fd0b1"+caches(64, 512))
	noCapacities := sysTree(":devices/system/cpu/online=0-1", "0-1:cpu_capacity=1024",
		"0:cpufreq/cpuinfo_max_freq=1400000"+midr+"410fd034", "1:cpufreq/cpuinfo_max_freq=1800000"+midr+"410fd082")

	tests := []struct {
		name    string
		arch    string
		sys     fstest.MapFS
		allowed string
		want    string // for each kind: its core, L1 and L2 in KiB, and its CPUs' physical cores
	}{
		{"ordinary x86 is left to CPUID", "amd64", ordinary, "0-3", "[ 1 2 map[0:0 1:1 2:0 3:1]]"},
		{"no sysfs", "arm64", sysTree(), "0-1", "[ 1 2 map[0:0 1:1]]"},
		{"no CPUs", "amd64", hybrid, "", "[ 1 2 map[]]"},
		{"hybrid", "amd64", hybrid, "0-3", "[P-core 48 1280 map[0:0 1:0] E-core 32 2048 map[2:2 3:3]]"},
		{"hybrid, kept to an E-core", "amd64", hybrid, "3", "[E-core 32 2048 map[3:3]]"},
		{"big.LITTLE with two revisions", "arm64", bigLittle, "0-3", "[Cortex-A76 64 256 map[2:2 3:3] Cortex-A55 32 128 map[0:0 1:1]]"},
		{"affinity does not change the caches", "arm64", bigLittle, "3", "[Cortex-A76 64 256 map[3:3]]"},
		{"the clock breaks a tie", "arm64", noCapacities, "0-1", "[Cortex-A72 0 0 map[1:1] Cortex-A53 0 0 map[0:0]]"},
	}
	for _, tt := range tests {
		allowed, _ := ParseCores(tt.allowed)
		var kinds []string
		for _, k := range readTopology(tt.sys, profile.Machine{Arch: tt.arch, L1: 1 << 10, L2: 2 << 10}, allowed) {
			kinds = append(kinds, fmt.Sprint(k.Machine.Core, " ", k.Machine.L1>>10, k.Machine.L2>>10, k.Cores))
		}
		if got := fmt.Sprint(kinds); got != tt.want {
			t.Errorf("%s:\n got %s\nwant %s", tt.name, got, tt.want)
		}
	}
}
