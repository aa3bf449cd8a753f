package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/stats"
	"github.com/convtune/convtune/internal/testutil"
)

const (
	importTable  = "c,h,w,m,k,Fast<1>_us,slow_us\n8,9,9,8,3,10,20\n8,9,9,8,3,30,40\n4,9,9,8,1,0,5\n"
	importRecord = "8-9-9-3x3-8-7-7-1-0x0-1x1-1x1-0-NCHW-FP32-F="
)

// importFolder moves to a new folder that holds the given names and contents.
func importFolder(t *testing.T, files ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(files[i], []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func importedBytes(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Clean(name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestImportMergesRepeatsAndTrains(t *testing.T) {
	importFolder(t, "t.csv", importTable)
	first := mustRun(t, "import", "t.csv", "--dtype", "FP16", "--layout", "nhwc", "--profile", "p", "--format", "json")
	for _, want := range []string{`"float16"`, `"nhwc"`, `"inferred": true`, `"shapes": 2`} {
		if !strings.Contains(first, want) {
			t.Errorf("no %s in %s", want, first)
		}
	}
	if again := mustRun(t, "import", "t.csv", "--dtype", "half", "--layout", "nhwc", "--format", "json"); again != first {
		t.Errorf("a second import gave %s", again)
	}
	table := mustRun(t, "export", "--format", "csv", "--profile", "p")
	if !strings.Contains(table, ",20,30,forward,float16,cpu,nhwc\n") || !strings.Contains(table, ",,5,forward") {
		t.Errorf("stored\n%s", table)
	}
}

func TestAFailedImportChangesNothing(t *testing.T) {
	importFolder(t, "t.csv", importTable, "bad.csv", importTable+"1,2\n", "zero.csv", "c,h,w,m,k,a_us\n1,1,1,1,1,0",
		"8.csv", "c,h,w,m,k,bits,a_us\n1,1,1,1,1,8,1", "32.csv", "c,h,w,m,k,bits,a_us\n1,1,1,1,1,32,1",
		"gfx1.fdb.txt", importRecord+"A:1,0,x", "gfx2.fdb.txt", importRecord+"A:1,0,x")
	mustRun(t, "import", "gfx1.fdb.txt")
	before := importedBytes(t, "convtune.db")
	for args, want := range map[string]string{
		"t.csv bad.csv":                         "bad.csv: line 5",
		"8.csv 32.csv":                          `differ in "bits"`,
		"t.csv zero.csv":                        "no row has a time",
		"t.csv missing.csv":                     "missing.csv",
		"t.csv --profile gfx1":                  "choose another name",
		"gfx1.fdb.txt gfx2.fdb.txt --profile p": "leave out --profile",
		"gfx2.fdb.txt --dtype int8":             "1 of dtype float32",
	} {
		r := runCLI(t, "", append([]string{"import"}, strings.Fields(args)...)...)
		if r.code != exitFailure || !strings.Contains(r.stderr, want) || !bytes.Equal(importedBytes(t, "convtune.db"), before) {
			t.Errorf("import %s: got %+v, want %q and the same store", args, r, want)
		}
	}
}

func TestADeviceKeepsOneProfileAsSolversAreAdded(t *testing.T) {
	importFolder(t, "gfx1.fdb.txt", importRecord+"A:1,0,x;B:2,0,x", "gfx1.ufdb.txt", importRecord+"C:3,0,x", "gfx2.fdb.txt", importRecord+"A:4,0,x")
	mustRun(t, "import", "gfx1.fdb.txt", "gfx2.fdb.txt")
	mustRun(t, "pin", "c=8,h=9,w=9,m=8,k=3", "B", "--profile", "gfx1")
	mustRun(t, "import", "gfx1.ufdb.txt")
	if table := mustRun(t, "export", "--format", "csv", "--profile", "gfx1"); !strings.Contains(table, ",1000,2000,3000\n") {
		t.Errorf("stored\n%s", table)
	}
	if decision := mustRun(t, "dispatch", "c=8,h=9,w=9,m=8,k=3", "--profile", "gfx1"); !strings.Contains(decision, "pinned") {
		t.Errorf("the pin was lost:\n%s", decision)
	}
}

func TestImportMergesStoresInAnyOrder(t *testing.T) {
	importFolder(t, "a.csv", importTable, "b.csv", strings.ReplaceAll(importTable, "9,9", "7,7"))
	mustRun(t, "import", "a.csv", "--db", "a.db")
	mustRun(t, "import", "b.csv", "--db", "b.db")
	want := mustRun(t, "import", "a.db", "b.db", "--db", "ab.db", "--format", "json")
	got := runCLI(t, string(importedBytes(t, "b.db")), "import", "-", "a.db", "a.db", "--db", "ba.db", "--format", "json")
	if got.stdout != want || !strings.Contains(want, `"shapes": 4`) {
		t.Errorf("got %+v\nwant %s", got, want)
	}
}

func TestImportKeepsTheSizeOfTheTree(t *testing.T) {
	importFolder(t, "t.csv", importTable)
	mustRun(t, "import", "t.csv")
	mustRun(t, "train", "--max-leaves", "8")
	mustRun(t, "import", "t.csv")
	if got := soleProfile(t, "convtune.db").Model.Info().MaxLeaves; got != 8 {
		t.Errorf("the limit on leaves is %d, want the 8 that train set", got)
	}
}

func TestAWrongRowDoesNotReplaceAGoodModel(t *testing.T) {
	const head = "c,h,w,m,k,a_us,b_us\n"
	good, wrong := head, ""
	for c := 1; c <= 60; c++ {
		good += fmt.Sprintf("%d,9,9,8,3,10,20\n", c)
		if s := testutil.Must(conv.Parse(fmt.Sprintf("c=%d,h=9,w=9,m=8,k=3", 60+c))); stats.HeldOut(s) {
			wrong = fmt.Sprintf("%s%d,9,9,8,3,10000,20\n", head, s.C)
		}
	}
	importFolder(t, "good.csv", good, "wrong.csv", wrong)
	mustRun(t, "import", "good.csv", "--profile", "p")
	before := mustRun(t, "export", "--format", "json", "--profile", "p")
	if r := runCLI(t, "", "import", "wrong.csv", "--profile", "p"); r.code != exitOK || !strings.Contains(r.stderr, "got worse") {
		t.Errorf("exit %d, and no warning in %q", r.code, r.stderr)
	}
	if mustRun(t, "export", "--format", "json", "--profile", "p") != before {
		t.Error("the model was replaced")
	}
	if mustRun(t, "train", "--profile", "p"); mustRun(t, "export", "--format", "json", "--profile", "p") == before {
		t.Error("train kept the old model")
	}
}

func TestRowsOfOtherSettingsNeverMerge(t *testing.T) {
	importFolder(t, "t.csv", "dtype,threads,direction,c,h,w,m,k,a_us,b_us,b_std_us\nfp32,1,F,8,8,8,8,3,100,200,1\nfp16,4,F,8,8,8,8,3,50,10,1\nfp32,1,W,8,8,8,8,3,9,1,1\n")
	r := runCLI(t, "", "import", "t.csv")
	for _, want := range []string{"backends a, b; pass forward, dtype float32, device cpu, threads 1", "dtype float16, device cpu, threads 4", `ignoring the columns ["b_std_us"]`, "1 backward"} {
		if r.code != exitOK || !strings.Contains(r.stderr, want) {
			t.Errorf("exit %d, and no %s in\n%s", r.code, want, r.stderr)
		}
	}
	mustRun(t, "import", "t.csv", "--dtype", "half", "--profile", "chosen", "--backends", "a,b_std")
	for name, want := range map[string]string{"imported-t1-a-b": ",100,200\n", "imported-t4-float16-a-b": ",50,10,forward,float16,cpu,4\n", "chosen": ",50,1,forward,float16,cpu,4\n"} {
		if table := mustRun(t, "export", "--format", "csv", "--profile", name); !strings.HasSuffix(table, want) {
			t.Errorf("%s holds\n%s", name, table)
		}
	}
	for args, want := range map[string]string{
		"--profile p": "both dtype float32 and dtype float16", "--dtype banana": "must be one of", "--threads 2": "1 of threads 1", "--backends c": `no times of "c"`,
	} {
		if r := runCLI(t, "", append([]string{"import", "t.csv"}, strings.Fields(args)...)...); r.code == exitOK || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: got %+v, want %q", args, r, want)
		}
	}
}

func TestTimesOfUnknownBackendsAreNotMerged(t *testing.T) {
	importFolder(t, "t.csv", "c,h,w,m,k,Verfahren,time_ms\n8,8,8,8,3,a,1\n8,8,8,8,3,b,3\n", "runs.csv", "c,h,w,m,k,run,time_ms\n8,8,8,8,3,1,1\n8,8,8,8,3,2,3\n")
	if r := runCLI(t, "", "import", "t.csv"); r.code != exitFailure || !strings.Contains(r.stderr, `nothing says whose time "time_ms" is`) {
		t.Errorf("got %+v", r)
	}
	if r := runCLI(t, "", "import", "t.csv", "--backends", "mine"); r.code != exitFailure || !strings.Contains(r.stderr, `differ in "Verfahren"`) {
		t.Errorf("got %+v", r)
	}
	mustRun(t, "import", "runs.csv", "--backends", "mine")
	if table := mustRun(t, "export", "--format", "csv"); !strings.Contains(table, "mine_us\n") || !strings.HasSuffix(table, ",2000\n") {
		t.Errorf("stored\n%s", table)
	}
}

func TestUntimedIsNotUnsupported(t *testing.T) {
	const head, shape = "c,h,w,m,k,fft_us,gemm_us\n", "c=75,h=30,w=30,m=72,k=3"
	both := head
	for c := 10; c <= 300; c += 10 {
		both += fmt.Sprintf("%d,30,30,72,3,%d,%d\n", c, 33*c, 11*c)
	}
	importFolder(t, "both.csv", both, "one.csv", "c,h,w,m,k,backend,time_us\n75,30,30,72,3,fft,2475\n",
		"empty.csv", head+"75,30,30,72,3,2475,\n", "time.csv", head+"75,30,30,72,3,,800\n")
	for _, step := range []struct{ args, want string }{
		{"import both.csv", "gemm model"},
		{"import one.csv", "gemm model"},
		{"import empty.csv", "fft measured"},
		{"pin " + shape + " gemm", "gemm pinned"},
		{"pin --remove " + shape, "fft measured"},
		{"import time.csv", "gemm measured"},
		{"import empty.csv", "gemm measured"},
	} {
		mustRun(t, append(strings.Fields(step.args), "--profile", "lab")...)
		backend, source, _ := strings.Cut(step.want, " ")
		got := mustRun(t, "dispatch", shape, "--profile", "lab", "--format", "json")
		if _, first, _ := strings.Cut(got, `"backend": "`); !strings.HasPrefix(first, backend) || !strings.Contains(got, `"source": "`+source) {
			t.Errorf("after %s: got %s, want %s", step.args, got, step.want)
		}
	}
}
