package measure

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/machine"
	"github.com/convtune/convtune/profile"
)

// fourCores has two CPUs on each core.
var fourCores = machine.Topology{{Cores: map[int]int{0: 0, 1: 1, 2: 2, 3: 3, 4: 0, 5: 1, 6: 2, 7: 3}}}

func claimed(t *testing.T, c Config, threads int) (*claim, string) {
	t.Helper()
	c.Settings, c.Warn = profile.Settings{Threads: threads}, func(string) {}
	held, err := claimCores(c, fourCores)
	if errors.Is(err, ErrNoCore) {
		return nil, "none free"
	} else if err != nil {
		return nil, err.Error()
	}
	t.Cleanup(held.release)
	return held, fmt.Sprint(held.sets)
}

func TestClaimCores(t *testing.T) {
	tests := []struct {
		name    string
		config  Config
		threads int
		want    string
	}{
		{"core 0 is spared", Config{}, 1, "[[1]]"},
		{"threads get physical cores", Config{}, 4, "[[1 2 3 0]]"},
		{"siblings are no cores", Config{}, 5, "only 4 can be used"},
		{"a list runs in parallel", Config{Cores: []int{1, 2, 5, 7}}, 1, "[[1] [2] [7]]"},
		{"an odd core is left", Config{Cores: []int{1, 2, 3}}, 2, "[[1 2]]"},
		{"instances", Config{Instances: 2}, 2, "[[1 2] [3 0]]"},
		{"outside the mask", Config{Cores: []int{8}}, 1, "CPU 8 is not among"},
	}
	for _, tt := range tests {
		if _, got := claimed(t, tt.config, tt.threads); !strings.Contains(got, tt.want) {
			t.Errorf("%s: got %s, want %s", tt.name, got, tt.want)
		}
	}
}

func TestRunsOnOneStoreNeverShareACore(t *testing.T) {
	store := filepath.Join(t.TempDir(), "convtune.db")
	first, _ := claimed(t, Config{Store: store}, 2)
	for _, step := range []struct {
		config  Config
		threads int
		want    string
	}{
		{Config{Store: store, Cores: []int{5}}, 1, "none free"}, // the sibling of a held CPU
		{Config{Store: store}, 3, "none free"},
		{Config{Store: store, Cores: []int{0, 1, 2, 3}}, 1, "[[3] [0]]"},
		{Config{Store: store}, 1, "none free"},
		{Config{Store: store + "2"}, 1, "[[1]]"},
	} {
		if _, got := claimed(t, step.config, step.threads); got != step.want {
			t.Errorf("%+v: got %s, want %s", step.config, got, step.want)
		}
	}
	first.release()
	if _, got := claimed(t, Config{Store: store}, 2); got != "[[1 2]]" {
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
		held, err := claimCores(Config{Cores: tt.cores, Settings: profile.Settings{Threads: tt.threads}, Warn: func(string) {}}, hybrid)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(held.machine.Core, " ", held.sets)
		}
		if !strings.HasSuffix(got, tt.want) {
			t.Errorf("%d thread(s) on %v: got %s, want %s", tt.threads, tt.cores, got, tt.want)
		}
	}
}
