package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

const timedShape, untimedShape = "1,8,8,8,8,3,3,1,1,0,0,1", "1,16,8,8,8,3,3,1,1,0,0,1"

// enterSmallStore moves to a folder whose store has one profile of this machine.
// Its model picks slow, but on timedShape quick was measured to win.
func enterSmallStore(t *testing.T) {
	t.Chdir(t.TempDir())
	err := store.New("convtune.db").Update(func(tx *store.Tx) error {
		p, ensured := tx.Ensure(profile.Profile{Name: "small", Machine: machine.This(), Backends: []profile.Backend{{Name: "quick"}, {Name: "slow"}}})
		shape, parsed := conv.Parse(timedShape)
		m, err := model.New(model.Spec{
			Info:  model.Info{Machine: p.Machine, Settings: p.Settings, Backends: p.Backends},
			Nodes: []model.Node{{Ranking: []string{"slow", "quick"}}},
		})
		if err := errors.Join(ensured, parsed, err); err != nil {
			return err
		}
		return errors.Join(tx.SetModel(p.Name, m, nil), tx.Add(p.Name, profile.Sample{Shape: shape, Measurements: []profile.Measurement{
			{Backend: "quick", Status: profile.OK, TimeUS: 12}, {Backend: "slow", Status: profile.LowerBound, TimeUS: 3400},
		}}))
	})
	if err != nil {
		t.Fatal(err)
	}
}

func wantDispatch(t *testing.T, want []string, args ...string) {
	t.Helper()
	var decisions []resolve.Decision
	if err := json.Unmarshal([]byte(mustRun(t, append([]string{"dispatch", "--format", "json"}, args...)...)), &decisions); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, d := range decisions {
		got = append(got, d.Backend+" "+string(d.Source))
	}
	if !slices.Equal(got, want) {
		t.Errorf("dispatch %v gives %q, want %q", args, got, want)
	}
}

func TestDispatchAnswersInOrderAndOnlyReads(t *testing.T) {
	enterSmallStore(t)
	before, _ := os.ReadFile("convtune.db")
	wantDispatch(t, []string{"slow model", "quick measured", "slow model"}, untimedShape, timedShape, untimedShape)
	wantDispatch(t, []string{"slow model"}, timedShape, "--model-only")
	if r := runCLI(t, "", "dispatch", timedShape, untimedShape, "--threads", "2"); strings.Count(r.stderr, "threads=1, not 2") != 1 {
		t.Errorf("the warnings are %q", r.stderr)
	}
	if after, _ := os.ReadFile("convtune.db"); !slices.Equal(before, after) {
		t.Error("dispatch wrote to the store")
	}
}

func TestDispatchText(t *testing.T) {
	enterSmallStore(t)
	for line, want := range map[string]string{
		timedShape:                   timedShape + "  quick    measured  yes        quick 12 µs, slow over 3.4 ms\n",
		timedShape + " --format csv": `"` + timedShape + `",quick,measured,true,12,small,`,
		timedShape + " --explain":    "runner-up  slow over 3.4 ms\n",
		untimedShape + " --explain":  "nearest    " + timedShape + ": quick 12 µs\n",
	} {
		if got := mustRun(t, strings.Fields("dispatch "+line)...); !strings.Contains(got, want) {
			t.Errorf("dispatch %s prints\n%s\nwithout %q", line, got, want)
		}
	}
}

func TestPinListAndRemove(t *testing.T) {
	enterSmallStore(t)
	mustRun(t, "pin", "c=8,h=8,w=8,m=8,k=3", "slow")
	wantDispatch(t, []string{"slow pinned"}, timedShape)
	if got, want := mustRun(t, "pin", "--list", "--format", "csv"), "shape,backend,profile\n\""+timedShape+"\",slow,small\n"; got != want {
		t.Errorf("the list is %q, want %q", got, want)
	}
	mustRun(t, "pin", "--remove", timedShape)
	wantDispatch(t, []string{"quick measured"}, timedShape)
}

func TestProfilesListAndRemove(t *testing.T) {
	enterSmallStore(t)
	var listed []resolve.Summary
	err := json.Unmarshal([]byte(mustRun(t, "profiles", "--format", "json")), &listed)
	if err != nil || len(listed) != 1 || listed[0].Name != "small" || listed[0].Shapes != 1 || !listed[0].Default || listed[0].Model == "" {
		t.Errorf("listed %+v (%v)", listed, err)
	}
	mustRun(t, "profiles", "--remove", "small")
	if got := mustRun(t, "profiles"); strings.Contains(got, "small") {
		t.Errorf("after removal the list is\n%s", got)
	}
}

func TestDispatchForAnotherCaller(t *testing.T) {
	const table = "c,h,w,m,k,a_us,b_us\n8,8,8,8,3,%d,%d\n8,8,8,8,1,,5\n"
	importFolder(t, "milan.csv", fmt.Sprintf(table, 1, 2), "xeon.csv", fmt.Sprintf(table, 2, 1))
	mustRun(t, "import", "milan.csv", "--cpu", "AMD EPYC 7763 64-Core Processor")
	mustRun(t, "import", "xeon.csv", "--cpu", "Intel(R) Xeon(R) Gold 6248 CPU @ 2.50GHz")
	for want, flags := range map[string][]string{
		"a,measured,true,1,amd-epyc-7763-t1-a-b":        {"--cpu", "AMD EPYC 7763 64-Core Processor"},
		"b,measured,true,2,amd-epyc-7763-t1-a-b":        {"--cpu", "AMD EPYC 7763", "--backends", "b"},
		"b,fallback,true,1,intel-xeon-gold-6248-t1-a-b": {"--cpu", "Intel(R) Xeon(R) Gold 6230"},
	} {
		if got := mustRun(t, append([]string{"dispatch", timedShape, "--format", "csv"}, flags...)...); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", flags, got, want)
		}
	}
	both := []string{"dispatch", "c=8,h=8,w=8,m=8,k=1", timedShape, "--backends", "a"}
	if r := runCLI(t, "", both...); r.code != exitFailure || r.stdout != "" {
		t.Errorf("without --partial: %+v", r)
	}
	for _, format := range [][]string{{"--format", "json"}, {"--format", "csv"}, {"--format", "table"}, {"--explain"}} {
		got := mustRun(t, slices.Concat(both, format, []string{"--partial"})...)
		if failed, answered := strings.Index(got, "no backend for"), strings.Index(got, timedShape); failed < 0 || answered < failed {
			t.Errorf("%q: got\n%s", format, got)
		}
	}
}

func TestDispatchStreamsManyRows(t *testing.T) {
	enterSmallStore(t)
	const rows = 20_001 // over two blocks
	list := strings.Repeat(timedShape+"\n", rows-1) + untimedShape
	var decisions []resolve.Decision
	err := json.Unmarshal([]byte(runCLI(t, list, "dispatch", "-", "--format", "json").stdout), &decisions)
	if err != nil || len(decisions) != rows || decisions[rows-1].Backend != "slow" {
		t.Errorf("got %d decisions: %v", len(decisions), err)
	}
	for _, format := range []string{"csv", "table"} {
		if got := runCLI(t, list, "dispatch", "-", "--format", format).stdout; strings.Count(got, "\n") != 1+rows {
			t.Errorf("%s: got %d lines", format, strings.Count(got, "\n"))
		}
	}
}
