package convtune_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
)

// In each list, a folder may import only those before it. docs/architecture.md describes them.
var (
	publicFolders   = strings.Fields("conv profile kernels fuzzer features model . onnx tuner server")
	internalFolders = strings.Fields("text cpu decide infer worker formats store report tune bench cli testutil")
)

// folder returns the list that holds a package of this module, and its place there.
func folder(path string) (list *[]string, place int) {
	path, ours := strings.CutPrefix(path+"/.", "github.com/convtune/convtune/")
	if list = &publicFolders; strings.HasPrefix(path, "internal/") {
		list, path = &internalFolders, strings.TrimPrefix(path, "internal/")
	}
	name, _, _ := strings.Cut(path, "/")
	if place = slices.Index(*list, name); !ours || place < 0 {
		return nil, 0
	}
	return list, place
}

func TestImportsPointOneWay(t *testing.T) {
	checked := 0
	for line := range strings.Lines(string(testutil.Must(exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()))) {
		paths := strings.Fields(line)
		list, place := folder(paths[0])
		for _, dependency := range paths[1:] {
			if other, otherPlace := folder(dependency); list != nil && other == list {
				if checked++; otherPlace > place {
					t.Errorf("%s depends on %s, which comes after it", paths[0], dependency)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("go list named no dependency")
	}
}

func TestEveryInternalFolderHasItsPlace(t *testing.T) {
	for _, entry := range testutil.Must(os.ReadDir("internal")) {
		if !slices.Contains(internalFolders, entry.Name()) {
			t.Errorf("internal/%s belongs in one of %v", entry.Name(), internalFolders)
		}
	}
}

func TestLinksNoServerLibrary(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", ".", "./onnx").Output()
	if err != nil || !strings.Contains(string(out), "convtune/kernels") {
		t.Fatalf("go list: %v\n%s", err, out)
	}
	for _, library := range []string{"labstack/echo", "bbolt", "golearn", "nats-io", "prometheus", "purego"} {
		if strings.Contains(string(out), library) {
			t.Errorf("the root package links %s", library)
		}
	}
}
