package cli

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/model/train"
)

// crossoverTable has a row for each even or odd channel count up to 120. Backend
// lean wins below 60 channels, and the default rule always picks wide.
func crossoverTable(from int) string {
	table := "c,h,w,m,kh,kw,lean_us,wide_us,default\n"
	for c := from; c <= 120; c += 2 {
		table += fmt.Sprintf("%d,8,8,8,3,3,%d,%d,wide\n", c, 3*c, 120+c)
	}
	return table
}

func importedCrossover(t *testing.T) (db string) {
	t.Helper()
	db = filepath.Join(t.TempDir(), "store.db")
	if r := runCLI(t, crossoverTable(1), "import", "-", "--db", db); r.code != exitOK {
		t.Fatal(r.stderr)
	}
	return db
}

func TestEvalScoresOnlyUnseenShapes(t *testing.T) {
	db := importedCrossover(t)
	table := crossoverTable(2) + "1,8,8,8,3,3,3,121,wide\n"
	var e train.Evaluation
	if r := runCLI(t, table, "eval", "-", "--db", db, "--format", "json"); json.Unmarshal([]byte(r.stdout), &e) != nil {
		t.Fatal(r.stderr)
	}
	learned, rule := e.Results[0], e.Results[len(e.Results)-1]
	if e.Seen != 1 || learned.Shapes != 60 || learned.Geomean > 1.01 || rule.Name != "default" || rule.Worst != 122.0/6 {
		t.Errorf("left out %d rows; the model has %+v and the default %+v", e.Seen, learned, rule)
	}
	text := runCLI(t, table, "eval", "-", "--db", db).stdout
	for _, want := range []string{"CART, raw fields", "CART, cross features", "always lean", "FASTEST  CHOSEN", "1,2,8,8,8,3,3,1,1,0,0,1"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in:\n%s", want, text)
		}
	}
	if r := runCLI(t, crossoverTable(1), "eval", "-", "--db", db); r.code != 1 || !strings.Contains(r.stderr, "trained on all 60") {
		t.Errorf("on the training table: exit %d, %s", r.code, r.stderr)
	}
}

func TestEvalRepeatsTheHeldOutFigureOfTrain(t *testing.T) {
	db := importedCrossover(t)
	var trained struct {
		Leaves  int
		HeldOut struct{ Regret float64 } `json:"held_out"`
	}
	if err := json.Unmarshal([]byte(mustRun(t, "train", "--db", db, "--max-leaves", "1", "--format", "json")), &trained); err != nil {
		t.Fatal(err)
	}
	var e train.Evaluation
	if err := json.Unmarshal([]byte(mustRun(t, "eval", "--db", db, "--format", "json")), &e); err != nil {
		t.Fatal(err)
	}
	if gap := e.Results[0].Geomean - trained.HeldOut.Regret; trained.Leaves != 1 || trained.HeldOut.Regret <= 1 || max(gap, -gap) > 1e-4 {
		t.Errorf("train gave %+v, and eval a regret of %v", trained, e.Results[0].Geomean)
	}
}

func TestTrainAndEvalNameWhatIsWrong(t *testing.T) {
	db := filepath.Join(t.TempDir(), "none.db")
	for line, want := range map[string]string{"train": "convtune tune", "eval": "convtune tune", "train --max-leaves 0": "from 1 to"} {
		if r := runCLI(t, "", append(strings.Fields(line), "--db", db)...); r.code == exitOK || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: exit %d, %s", line, r.code, r.stderr)
		}
	}
}

func TestEvalCountsOnlyTheGivenBackends(t *testing.T) {
	db := importedCrossover(t)
	for _, args := range [][]string{{"eval"}, {"eval", "-"}} {
		var e train.Evaluation
		r := runCLI(t, crossoverTable(2), append(args, "--db", db, "--backends", "lean", "--format", "json")...)
		if err := json.Unmarshal([]byte(r.stdout), &e); err != nil || len(e.Results[0].Confusion) != 1 || e.Results[0].Geomean != 1 {
			t.Errorf("%v: %s%s", args, r.stdout, r.stderr)
		}
		if r := runCLI(t, crossoverTable(2), append(args, "--db", db, "--backends", "lan")...); r.code == exitOK || !strings.Contains(r.stderr, "lan") {
			t.Errorf("%v with a misspelt backend: exit %d, %s", args, r.code, r.stderr)
		}
	}
}

func TestEvalWarnsOfTheProfilesDoubts(t *testing.T) {
	db := importedCrossover(t)
	p := soleProfile(t, db).Profile
	p.Doubts = []string{"the machine was busy"}
	if err := store.New(db).Update(func(tx *store.Tx) error { _, err := tx.Ensure(p); return err }); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"eval"}, {"eval", "-"}} {
		if r := runCLI(t, crossoverTable(2), append(args, "--db", db)...); strings.Count(r.stderr, "warning: the machine was busy") != 1 {
			t.Errorf("%v: %s", args, r.stderr)
		}
	}
}

func TestALargeConfusionTableBecomesAList(t *testing.T) {
	confusion := map[string]map[string]int{}
	for i := range 40 {
		name := fmt.Sprint("gemm:mr=", i)
		confusion[name] = map[string]int{name: 100, "direct": i + 1}
	}
	if got := confusionTable(confusion).rows; len(got) != 12 || fmt.Sprint(got[0]) != "[gemm:mr=39 direct 40]" {
		t.Errorf("got %v", got)
	}
}
