package measure

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/profile"
)

// fourCores has two CPUs on each core.
var fourCores = host{
	topology: machine.Topology{{Cores: map[int]int{0: 0, 1: 1, 2: 2, 3: 3, 4: 0, 5: 1, 6: 2, 7: 3}}},
	busyCPUs: func() []int { return nil }, bootID: "boot",
}

func reserved(t *testing.T, c Plan, threads int) (*reservation, string) {
	t.Helper()
	held, sets, _ := reservedOn(t, fourCores, c, threads)
	return held, sets
}

func reservedOn(t *testing.T, h host, c Plan, threads int) (held *reservation, sets, warning string) {
	t.Helper()
	c.Settings, c.Warn = profile.Settings{Threads: threads}, func(text string) {
		if !strings.HasPrefix(text, "pinning") {
			warning += text
		}
	}
	held, err := reserveCores(c, h)
	if errors.Is(err, ErrNoCore) {
		return nil, "none free", warning
	} else if err != nil {
		return nil, err.Error(), warning
	}
	t.Cleanup(held.release)
	return held, fmt.Sprint(held.sets), warning
}

func TestClaimFitsTheHost(t *testing.T) {
	all := Plan{Cores: []int{0, 1, 2, 3}}
	for _, tt := range []struct {
		quota         float64
		busy          []int
		plan          Plan
		threads       int
		want, warning string
	}{
		{1, []int{5, 2}, Plan{}, 1, "[[3]]", ""},
		{0, []int{0, 1, 2, 3}, Plan{}, 1, "[[1]]", ""},
		{2.5, nil, all, 1, "[[1] [2]]", "only 2 of the 4 cores"},
		{3, nil, all, 2, "[[1 2]]", "only 2 of the 4 cores"},
		{1.5, nil, all, 2, "[[1 2]]", "quota of 1.5 is below the 2 core(s) in use"},
	} {
		h := fourCores
		h.limits.CPUs, h.busyCPUs = tt.quota, func() []int { return tt.busy }
		if _, got, warning := reservedOn(t, h, tt.plan, tt.threads); got != tt.want || !strings.Contains(warning, tt.warning) || (warning == "") != (tt.warning == "") {
			t.Errorf("quota %g, busy %v: got %s and %q, want %s and %q", tt.quota, tt.busy, got, warning, tt.want, tt.warning)
		}
	}
}

func TestNodesThatShareAStoreHaveTheirOwnCores(t *testing.T) {
	c, other := Plan{Store: filepath.Join(t.TempDir(), "db")}, fourCores
	other.bootID = "other"
	reserved(t, c, 4)
	if _, got, _ := reservedOn(t, other, c, 1); got != "[[1]]" {
		t.Errorf("the other node got %s", got)
	}
}

func TestClaimCores(t *testing.T) {
	tests := []struct {
		name    string
		plan    Plan
		threads int
		want    string
	}{
		{"core 0 is spared", Plan{}, 1, "[[1]]"},
		{"threads get physical cores", Plan{}, 4, "[[1 2 3 0]]"},
		{"siblings are no cores", Plan{}, 5, "only 4 can be used"},
		{"a list runs in parallel", Plan{Cores: []int{1, 2, 5, 7}}, 1, "[[1] [2] [7]]"},
		{"an odd core is left", Plan{Cores: []int{1, 2, 3}}, 2, "[[1 2]]"},
		{"instances", Plan{Instances: 2}, 2, "[[1 2] [3 0]]"},
		{"outside the mask", Plan{Cores: []int{8}}, 1, "CPU 8 is not among"},
	}
	for _, tt := range tests {
		if _, got := reserved(t, tt.plan, tt.threads); !strings.Contains(got, tt.want) {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
		}
	}
}

func TestRunsOnOneStoreNeverShareACore(t *testing.T) {
	store := filepath.Join(t.TempDir(), "convtune.db")
	first, _ := reserved(t, Plan{Store: store}, 2)
	for _, step := range []struct {
		plan    Plan
		threads int
		want    string
	}{
		{Plan{Store: store, Cores: []int{5}}, 1, "none free"}, // the sibling of a held CPU
		{Plan{Store: store}, 3, "none free"},
		{Plan{Store: store, Cores: []int{0, 1, 2, 3}}, 1, "[[3] [0]]"},
		{Plan{Store: store}, 1, "none free"},
		{Plan{Store: store + "2"}, 1, "[[1]]"},
	} {
		if _, got := reserved(t, step.plan, step.threads); got != step.want {
			t.Errorf("%+v: got %s, want %s", step.plan, got, step.want)
		}
	}
	first.release()
	if _, got := reserved(t, Plan{Store: store}, 2); got != "[[1 2]]" {
		t.Errorf("after a release: got %s", got)
	}
}

func TestClaimHoldsOneKindOfCore(t *testing.T) {
	hybrid := machine.Topology{
		{Machine: profile.Machine{Core: "P-core"}, Cores: map[int]int{0: 0, 1: 0, 2: 2, 3: 2}},
		{Machine: profile.Machine{Core: "E-core"}, Cores: map[int]int{4: 4, 5: 5, 6: 6}},
	}
	for _, tt := range []struct {
		cores   []int
		threads int
		want    string
	}{
		{nil, 2, "P-core [[2 0]]"},
		{[]int{4, 6}, 1, "E-core [[4] [6]]"},
		{nil, 3, "only 2 can be used, since they must be of one kind: P-core 0-3; E-core 4-6"},
		{[]int{2, 4}, 1, "CPUs 2 and 4 are different kinds of core, whose times must not mix; choose from one of: P-core 0-3; E-core 4-6"},
	} {
		held, err := reserveCores(Plan{Cores: tt.cores, Settings: profile.Settings{Threads: tt.threads}, Warn: func(string) {}}, host{topology: hybrid, busyCPUs: fourCores.busyCPUs})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(held.machine.Core, " ", held.sets)
		}
		if !strings.HasSuffix(got, tt.want) {
			t.Errorf("%d thread(s) on %v: got %s, want %s", tt.threads, tt.cores, got, tt.want)
		}
	}
}
