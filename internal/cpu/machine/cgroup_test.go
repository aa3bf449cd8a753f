package machine

import (
	"slices"
	"testing"
	"testing/fstest"
)

func TestCgroupLimits(t *testing.T) {
	const (
		v2 = "30 1 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n"
		v1 = "31 1 0:27 /docker/x /cg/memory ro - cgroup cgroup rw,memory\n32 1 0:28 / /cg/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
	)
	for _, tt := range []struct {
		name, groups, mounts string
		files                map[string]string
		want                 Limits
	}{
		{"no cgroups", "", "", nil, Limits{}},
		{"version 2 without limits", "0::/a", v2, map[string]string{"a/memory.max": "max", "a/cpu.max": "max 100000"}, Limits{}},
		{"a container's own root", "0::/", v2, map[string]string{"memory.max": "500", "cpu.max": "50000 100000"}, Limits{500, 0.5}},
		{"a tighter ancestor", "0::/a/b", v2, map[string]string{
			"a/b/memory.max": "900", "a/memory.max": "700", "a/cpu.max": "300000 100000", "a/b/cpu.max": "400000 100000", "c/memory.max": "1",
		}, Limits{700, 3}},
		{"a throttling limit", "0::/a", v2, map[string]string{"a/memory.max": "900", "a/memory.high": "800"}, Limits{Memory: 800}},
		{"version 1 without limits", "4:memory:/docker/x\n1:cpu,cpuacct:/", v1, map[string]string{
			"memory/memory.limit_in_bytes": "9223372036854771712", "cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100000",
		}, Limits{}},
		{"version 1 with an ancestor out of sight", "4:memory:/docker/x/y\n3:cpuset:/z\n1:cpu,cpuacct:/a/b\n0::/", v1 + v2, map[string]string{
			"memory/y/memory.limit_in_bytes": "900", "memory/y/memory.stat": "rss 5\nhierarchical_memory_limit 600\n",
			"cpu,cpuacct/a/cpu.cfs_quota_us": "150000", "cpu,cpuacct/a/cpu.cfs_period_us": "100000",
		}, Limits{600, 1.5}},
		{"a mount of another group", "4:memory:/docker/xy", v1, map[string]string{"memory/memory.limit_in_bytes": "900"}, Limits{}},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(tt.groups)}, "proc/self/mountinfo": {Data: []byte(tt.mounts)}}
		for name, text := range tt.files {
			root["cg/"+name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := readLimits(root); got != tt.want {
			t.Errorf("%s: got %+v, want %+v", tt.name, got, tt.want)
		}
	}
}

func TestBusyBetween(t *testing.T) {
	before := "cpu  30 0 0 270 0\ncpu0 10 0 0 90 0\ncpu1 10 0 0 90 0\ncpu12 10 0 0 90 0\nintr 5"
	after := "cpu  38 0 0 274 0\ncpu0 11 0 0 91 2\ncpu1 14 0 0 90 0\ncpu12 10 1 2 91 0\nintr 9"
	if got := busyBetween(before, after); !slices.Equal(got, []int{1, 12}) {
		t.Errorf("got %v, want 1 and 12", got)
	}
}
