package compat

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/cli"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/model"
)

// The shapes of record.sh.
var shapes = []string{"1,8,12,12,8,3,3,1,1,1,1,1", "1,4,9,9,4,3,3,1,1,1,1,1", "1,64,56,56,128,3,3,1,1,1,1,1"}

// release is a folder of fixtures.
type release string

func eachRelease(t *testing.T, test func(*testing.T, release)) {
	stores := testutil.Must(filepath.Glob("testdata/*/store.db"))
	if len(stores) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, store := range stores {
		dir := filepath.Dir(store)
		t.Run(filepath.Base(dir), func(t *testing.T) { test(t, release(dir)) })
	}
}

func (r release) path(name string) string { return filepath.Join(string(r), name) }
func (r release) read(name string) []byte { return testutil.Must(os.ReadFile(r.path(name))) }

// profiles names those whose answers were recorded.
func (r release) profiles() (names []string) {
	for _, file := range testutil.Must(filepath.Glob(r.path("timings-*.csv"))) {
		names = append(names, strings.TrimSuffix(strings.TrimPrefix(filepath.Base(file), "timings-"), ".csv"))
	}
	return names
}

// store returns the path of a copy of the release's store.
func (r release) store(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "store.db")
	if err := os.WriteFile(path, r.read("store.db"), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func run(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	if code := cli.Run(t.Context(), args, strings.NewReader(""), &stdout, &stderr); code != 0 {
		t.Fatalf("convtune %s: exit %d\n%s", strings.Join(args, " "), code, stderr.String())
	}
	return stdout.String()
}

// checkJSON wants every field of the old document in the new one, with its
// value. New fields may appear. Warnings are prose, and which profile is the
// default depends on the machine.
func checkJSON(t *testing.T, name string, old []byte, now string) {
	t.Helper()
	var want, got any
	if json.Unmarshal(old, &want) != nil || json.Unmarshal([]byte(now), &got) != nil {
		t.Fatalf("%s is not JSON", name)
	}
	var check func(path string, want, got any)
	check = func(path string, want, got any) {
		switch want := want.(type) {
		case map[string]any:
			fields, _ := got.(map[string]any)
			for key, value := range want {
				if key != "warnings" && key != "default" {
					check(path+"."+key, value, fields[key])
				}
			}
		case []any:
			items, _ := got.([]any)
			if len(items) != len(want) {
				t.Fatalf("%s has %d items, want %d", path, len(items), len(want))
			}
			for i := range want {
				check(fmt.Sprintf("%s[%d]", path, i), want[i], items[i])
			}
		default:
			if got != want {
				t.Errorf("%s is %v, want %v", path, got, want)
			}
		}
	}
	check(name, want, got)
}

// checkTimings wants every cell of the release's table, in its place. Columns may
// follow, and an empty cell may say why it has no time, but may not gain one.
func checkTimings(t *testing.T, r release, db, name string) {
	t.Helper()
	cells := func(text string) [][]string { return testutil.Must(csv.NewReader(strings.NewReader(text)).ReadAll()) }
	got, want := cells(run(t, "export", "--db", db, "--profile", name, "--format", "csv")), cells(string(r.read("timings-"+name+".csv")))
	if len(got) != len(want) || len(got[0]) < len(want[0]) {
		t.Fatalf("the timings of %s are\n%v\nwant\n%v", name, got, want)
	}
	for i, row := range want {
		for j, cell := range row {
			if explained := cell == "" && strings.HasSuffix(want[0][j], "_us") && noTime.MatchString(got[i][j]); got[i][j] != cell && !explained {
				t.Errorf("%s, line %d: %s is %q, want %q", name, i+1, want[0][j], got[i][j], cell)
			}
		}
	}
}

var noTime = regexp.MustCompile(`^(>[0-9.]+|untimed|unsupported)$`)

func TestATableImportsWithItsTimes(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		db := filepath.Join(t.TempDir(), "new.db")
		for _, name := range r.profiles() {
			if !strings.Contains(name, "@") {
				run(t, "import", "--db", db, "--profile", name, r.path("timings-"+name+".csv"))
				checkTimings(t, r, db, name)
			}
		}
	})
}

func checkStore(t *testing.T, r release, db string) {
	t.Helper()
	checkJSON(t, "profiles", r.read("profiles.json"), run(t, "profiles", "--db", db, "--format", "json"))
	for _, name := range r.profiles() {
		decisions := run(t, append([]string{"dispatch", "--db", db, "--profile", name, "--format", "json"}, shapes...)...)
		checkJSON(t, name, r.read("dispatch-"+name+".json"), decisions)
		checkTimings(t, r, db, name)
	}
}

func TestAStoreOpensWhole(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) { checkStore(t, r, r.store(t)) })
}

func TestAStoreStaysWholeWhenItIsWrittenTo(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		db := r.store(t)
		run(t, "import", "--db", db, "--profile", "extra", r.path("timings-nhwc.csv"))
		run(t, "profiles", "--db", db, "--remove", "extra") // this compacts the log
		checkStore(t, r, db)
	})
}

func TestAStoreMergesIntoANewOne(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		db := filepath.Join(t.TempDir(), "new.db")
		run(t, "import", "--db", db, r.store(t))
		for _, name := range r.profiles() {
			checkTimings(t, r, db, name)
		}
	})
}

// decisions returns what the release answered from the profile of its model file.
func (r release) decisions(t *testing.T) (decisions []struct{ Shape, Backend, Source, Model string }) {
	if err := json.Unmarshal(r.read("dispatch-builtin.json"), &decisions); err != nil {
		t.Fatal(err)
	}
	return decisions
}

func TestAModelFileKeepsItsVersionAndItsChoice(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		m, want := testutil.Must(model.Load(r.path("model.json"))), r.decisions(t)[2]
		if got := m.Select(testutil.Must(conv.Parse(want.Shape))); got != want.Backend || m.Version() != want.Model {
			t.Errorf("model %s picks %s, want %+v", m.Version(), got, want)
		}
		checkJSON(t, "model", r.read("model.json"), string(testutil.Must(m.MarshalJSON())))
	})
}

func TestAClientFollowsAReleasedServer(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		// The snapshot of a server that was started with --profile builtin.
		snap := strings.Replace(string(r.read("snapshot.jsonl")), `"profiles":`, `"profile":"builtin","profiles":`, 1)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, snap) }))
		defer server.Close()
		client := testutil.Must(convtune.NewClient(t.Context(), convtune.ClientConfig{URL: server.URL}))
		defer client.Close()
		for _, want := range r.decisions(t) {
			got := testutil.Must(client.Decide(testutil.Must(conv.Parse(want.Shape))))
			if got.Backend != want.Backend || got.Source != want.Source || got.Model != want.Model {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
	})
}

func TestABenchFileCanBeCompared(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		checkJSON(t, "comparison", []byte(`{"shapes":1}`), run(t, "compare", r.path("bench.json"), r.path("bench.json"), "--format", "json"))
	})
}

func TestTheExampleWorkerIsTimed(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("the worker needs python3")
	}
	eachRelease(t, func(t *testing.T, r release) {
		result := run(t, "bench", shapes[1], "--db", r.store(t), "--format", "json", "--runs", "1",
			"--backends", "example.loops", "--worker", "python3 "+r.path("worker.py"))
		checkJSON(t, "bench", []byte(`{"networks":[{"layers":[{"measurements":[{"backend":"example.loops","status":"ok"}]}]}]}`), result)
	})
}
