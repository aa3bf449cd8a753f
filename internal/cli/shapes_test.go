package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestShapesCountsDistinctShapesFromEverySource(t *testing.T) {
	const stem = "1,3,224,224,64,7,7,2,2,3,3,1"
	file := filepath.Join(t.TempDir(), "a,b=c")
	if err := os.WriteFile(file, []byte(`mb1ic3ih224oc64kh7sh2ph3n"=stem*2"`), 0o600); err != nil {
		t.Fatal(err)
	}
	r := runCLI(t, "["+stem+"]", "shapes", stem, file, "-", "net:resnet50", "--batch", "8", "--format", "csv")
	rows := strings.Split(r.stdout, "\n")
	if r.code != exitOK || len(rows) != 25 || rows[1] != ",5,8,3,224,224,64,7,7,2,2,3,3,1,1,1,3,3,0,0,0,'=stem" {
		t.Fatalf("got %+v", r)
	}
	if again := runCLI(t, r.stdout, "shapes", "-", "--format", "csv"); again.stdout != r.stdout || again.stderr != "" {
		t.Errorf("its own output read back as %+v", again)
	}
}

func TestShapesFuzzIsReproducibleAndBounded(t *testing.T) {
	fuzz := func(seed string) string {
		return mustRun(t, "shapes", "--fuzz", "50", "--seed", seed, "--bounds", "n=3", "--format", "csv")
	}
	if out := fuzz("1"); out != fuzz("1") || out == fuzz("2") || strings.Count(out, "\n,1,3,") != 50 {
		t.Errorf("got\n%s", out)
	}
}

func TestShapesTellsLiteralsFromFiles(t *testing.T) {
	for arg, want := range map[string]string{
		"1,64,56":                  "the list has 3 numbers",
		"1x3x224x224":              "invalid shape",
		"c=64,h=5.6":               "must be a whole number",
		`mb1ic64ih56kh3n"a/b.c"`:   "needs oc",
		"mb1ic1id4oc1kd1":          "3-D",
		"":                         "the text is empty",
		"3d_unet.onnx":             "open 3d_unet.onnx",
		"ic15_shapes":              "open ic15_shapes",
		"runs/lr=1,bs=2":           "open runs/",
		"resnet50":                 "net:resnet50",
		"net:resnet5":              "resnet50",
		".":                        "is a folder",
		"torch:torchvision.models": "MODULE:FUNCTION",
	} {
		if r := runCLI(t, "", "shapes", arg); r.code != exitFailure || !strings.Contains(r.stderr, want) {
			t.Errorf("%q: got %+v, want %q", arg, r, want)
		}
	}
}

func TestShapesUsage(t *testing.T) {
	for _, args := range []string{"", "--fuzz 0", "net:alexnet --seed 1", "net:alexnet --batch 0", "net:alexnet --input 1x", "--fuzz 1 --batch 2"} {
		if r := runCLI(t, "", append([]string{"shapes"}, strings.Fields(args)...)...); r.code != exitUsage {
			t.Errorf("shapes %s: got %+v", args, r)
		}
	}
}
