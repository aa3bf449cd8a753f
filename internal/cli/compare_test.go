package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/tune/measure"
	"github.com/convtune/convtune/profile"
)

func TestCompareTables(t *testing.T) {
	t.Chdir(t.TempDir())
	const head = "network,c,h,w,m,kh,kw,a_us,b_us\n=net,8,9,9,8,1,1,50,60\n=net,8,9,9,8,3,3,"
	const benched = `{"format":1,"backends":[{"name":"a"}],"networks":[{"layers":[
		{"shape":"c=8,h=9,w=9,m=8,k=3","measurements":[{"backend":"a","status":"ok","time_us":10700}]}]}]}`
	if err := os.WriteFile("old.csv", []byte(head+"7000,9000\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, tt := range map[string]struct {
		input, flags string
		code         int
		want         string
	}{
		"a tie":                 {head + "7100,9000\n", "", exitOK, "ties: 4"},
		"a regression":          {head + "10700,9000\n", "", exitRegression, "7 ms  10.7 ms  +52.9%"},
		"a changed winner":      {head + "7000,3000\n", "", exitOK, "CHANGED WINNER"},
		"a higher threshold":    {head + "10700,9000\n", "--threshold 1.6x", exitOK, "Slower: 1"},
		"a lower threshold":     {head + "7700,9000\n", "--threshold 5", exitRegression, "regression"},
		"a new failure":         {head + "7000,\n", "--format json", exitRegression, `"cause": "no time"`},
		"an empty cell's doubt": {head + "7000,\n", "", exitRegression, "compare such profiles by name"},
		"a lost backend":        {"c,h,w,m,kh,kw,a_us\n8,9,9,8,1,1,50\n", "", exitRegression, "not in the new run"},
		"marked JSON":           {"\ufeff" + benched, "", exitRegression, "7 ms  10.7 ms"},
		"UTF-16 JSON":           {"\xff\xfe" + strings.Join(strings.Split(benched, ""), "\x00") + "\x00", "", exitRegression, "7 ms  10.7 ms"},
		"a formula as a name":   {head + "7000,\n", "--format csv", exitRegression, ",'=net,b,9000,,true"},
		"a bad threshold":       {"", "--threshold NaN", exitUsage, "20%"},
		"other JSON":            {`{"nodes": []}`, "", exitFailure, "not what bench"},
		"other shapes":          {"c,h,w,m,kh,kw,a_us\n1,1,1,1,1,1,5\n", "", exitFailure, "no shape in common"},
	} {
		r := runCLI(t, tt.input, strings.Fields("compare old.csv - "+tt.flags)...)
		if r.code != tt.code || !strings.Contains(r.stdout+r.stderr, tt.want) {
			t.Errorf("%s: want exit %d and %q, got exit %d\n%s%s", name, tt.code, tt.want, r.code, r.stdout, r.stderr)
		}
	}
}

func TestCompareAProfileWithItselfBeforeAnUpgrade(t *testing.T) {
	t.Chdir(t.TempDir())
	shape, _ := conv.Parse("c=8,h=9,w=9,m=8,k=3")
	for _, m := range []profile.Measurement{{Version: "1", TimeUS: 7000}, {Version: "2", TimeUS: 10700}} {
		m.Backend, m.Status = "lib", profile.OK
		err := store.New("convtune.db").Update(func(tx *store.Tx) error {
			if _, err := tx.Ensure(profile.Profile{
				Name: "box", Machine: profile.Machine{CPU: "box"}, Settings: profile.Settings{Threads: 1, DType: profile.Float32},
				Backends: []profile.Backend{{Name: m.Backend, Version: m.Version}},
			}); err != nil {
				return err
			}
			return tx.Add("box", profile.Sample{Shape: shape, Measurements: []profile.Measurement{m}})
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if r := runCLI(t, "", "compare", "box@previous", "box"); r.code != exitRegression || !strings.Contains(r.stdout, "lib (1 → 2)") {
		t.Errorf("exit %d\n%s%s", r.code, r.stdout, r.stderr)
	}
	if r := runCLI(t, "", "compare", "box", "bx"); r.code != exitFailure || !strings.Contains(r.stderr, "no file bx, and no such profile") {
		t.Errorf("exit %d\n%s", r.code, r.stderr)
	}
}

func TestBusyRunsCannotConfirmASlowdown(t *testing.T) {
	run := func(us int) string {
		return fmt.Sprintf(`{"format":1,"backends":[{"name":"a"}],"warnings":[%q],"networks":[{"layers":[
			{"shape":"c=8,h=9,w=9,m=8,k=3","measurements":[{"backend":"a","status":"ok","time_us":%d}]}]}]}`, measure.BusyWarning, us)
	}
	importFolder(t, "old.json", run(1000))
	for us, code := range map[int]int{1100: exitOK, 2000: exitUnconfirmed} {
		if r := runCLI(t, run(us), "compare", "old.json", "-"); r.code != code || !strings.Contains(r.stderr, "the new run warned: "+measure.BusyWarning) {
			t.Errorf("%d µs: exit %d, want %d and the warning\n%s%s", us, r.code, code, r.stdout, r.stderr)
		}
	}
}

func TestCompareLiveTimesTwoWorkers(t *testing.T) {
	t.Chdir(t.TempDir())
	worker := shellWord(os.Args[0]) + " worker"
	got := mustRun(t, "compare", "--live", worker, worker, "c=8,h=9,w=9,m=8,k=3", "--threshold", "100x", "--format", "json")
	if !strings.Contains(got, `"backend": "blocked"`) || !strings.Contains(got, `"regressions": 0`) {
		t.Error(got)
	}
	for _, args := range [][]string{{"compare", "--live", worker, worker}, {"compare", "a", "b", "net:resnet50"}} {
		if r := runCLI(t, "", args...); r.code != exitUsage {
			t.Errorf("%q gave exit %d", args, r.code)
		}
	}
}
