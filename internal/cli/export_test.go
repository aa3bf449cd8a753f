package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/model"
)

// exportStore returns a store in which "fast" wins everywhere, and torch.native
// is the better torch backend except at c=7.
func exportStore(t *testing.T) string {
	t.Helper()
	table := "c,h,w,m,kh,kw,fast_us,torch.mkldnn_us,torch.native_us\n7,8,8,8,3,3,1,2,3\n"
	for c := 8; c < 20; c++ {
		table += fmt.Sprintf("%d,8,8,8,3,3,1,30,3\n", c)
	}
	dir := t.TempDir()
	file, db := filepath.Join(dir, "times.csv"), filepath.Join(dir, "store.db")
	if err := os.WriteFile(file, []byte(table), 0o666); err != nil {
		t.Fatal(err)
	}
	mustRun(t, "import", "--db", db, "--profile", "lab", file)
	return db
}

func TestExportAddsAnswersThatDiffer(t *testing.T) {
	const odd, usual, pinned = "c=7,h=8,w=8,m=8,k=3", "c=9,h=8,w=8,m=8,k=3", "c=99,h=8,w=8,m=8,k=3"
	db := exportStore(t)
	mustRun(t, "pin", "--db", db, pinned, "torch.mkldnn")
	for _, tt := range []struct {
		args            []string
		want, doNotWant string
	}{
		{[]string{"--package", "pick"}, "C: 99, H: 8", "C: 7, H: 8"},
		{[]string{"--package", "pick", "--backends", "fast,torch.native"}, "package pick", "knownAnswers"},
		{[]string{"--backends", "torch", odd}, "C: 7, H: 8", "Fast"},
		{[]string{"--backends", "torch", "--format", "json"}, `"omitted":["fast"]`, `"name":"fast"`},
		{[]string{"--backends", "torch", "--format", "csv"}, "torch.native_us", "fast_us"},
		{[]string{odd, usual, pinned}, "C: 99, H: 8", "C: 9, H: 8"},
		{[]string{"--format", "c", "--package", "pick", pinned}, "0}, PICK_BACKEND_TORCH_MKLDNN}", "dispatch_"},
		{[]string{"--format", "python", odd, pinned}, `0): "torch.mkldnn"`, "(1, 7, "},
		{[]string{"--format", "torch", odd, usual}, "(1, 7, 8, 8, 8, ", `"fast"`},
		{[]string{"--format", "csv"}, "\n1,19,8,8,8,3,3,", ",99,"},
		{[]string{"--format", "csv", odd}, ",1,2,3\n", ",1,30,3\n"},
	} {
		got := mustRun(t, append([]string{"export", "--db", db}, tt.args...)...)
		if !strings.Contains(got, tt.want) || strings.Contains(got, tt.doNotWant) {
			t.Errorf("export %v should have %q and not %q:\n%.3000s", tt.args, tt.want, tt.doNotWant, got)
		}
	}
	for args, want := range map[string]string{
		"c=5,h=5,w=5,m=5,k=1":          "neither measured nor pinned",
		"--format json":                "cannot hold pins",
		"--backends fast":              "ignoring the pin: torch.mkldnn is not among your backends",
		"--backends fast,slow":         "and not slow",
		"--backends slow --format csv": "and not slow",
	} {
		if r := runCLI(t, "", append([]string{"export", "--db", db}, strings.Fields(args)...)...); !strings.Contains(r.stderr, want) {
			t.Errorf("export %s says %q, want %q", args, r.stderr, want)
		}
	}
}

func TestExportModelFile(t *testing.T) {
	m, err := model.Parse([]byte(mustRun(t, "export", "--db", exportStore(t), "--format", "json")))
	if err != nil || m.Info().Shapes != 13 {
		t.Errorf("got %v, %v; want a model of 13 shapes", m, err)
	}
}

func TestExportWithoutAStore(t *testing.T) {
	db := filepath.Join(t.TempDir(), "absent.db")
	for _, tt := range []struct {
		args []string
		code int
		want string
	}{
		{nil, 0, "Profile:  embedded"},
		{[]string{"--format", "torch"}, 1, "--backends torch"},
		{[]string{"--format", "csv"}, 1, "convtune tune"},
		{[]string{"--format", "json", "net:resnet50"}, 2, "SHAPES"},
		{[]string{"--package", "x;y"}, 2, "package name"},
	} {
		r := runCLI(t, "", append([]string{"export", "--db", db}, tt.args...)...)
		if r.code != tt.code || !strings.Contains(r.stdout+r.stderr, tt.want) {
			t.Errorf("export %v: exit %d, %q; want exit %d and %q", tt.args, r.code, r.stderr, tt.code, tt.want)
		}
	}
}
