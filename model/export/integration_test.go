//go:build integration

package export

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/worker/torch"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/profile"
)

func TestCAgreesWithTheModel(t *testing.T) {
	dir := t.TempDir()
	var includes, calls string
	for _, c := range testCases() {
		includes += fmt.Sprintf("#include %q\n", write(t, dir, c.name+".h", testutil.Must(C(c.model, c.options()))))
		calls += fmt.Sprintf("{ %[1]s_shape s; memcpy(&s, v, sizeof s); puts(%[1]s_backend_name(%[1]s_select(s))); }\n", c.name)
	}
	source := write(t, dir, "main.c", []byte(includes+includes+`
		#include <inttypes.h>
		#include <stdio.h>
		#include <string.h>
		int main(void) {
			for (int64_t v[19];;) {
				for (int i = 0; i < 19; i++) {
					if (scanf("%" SCNd64, &v[i]) != 1) return 0;
				}
				`+calls+`}
		}
	`))
	program, strict := filepath.Join(dir, "main"), strings.Fields("-Wall -Wextra -Werror -Wshadow -Wconversion -pedantic")
	run(t, exec.Command("cc", append(strict, "-std=c99", "-O2", "-ftrapv", "-o", program, source)...))
	run(t, exec.Command("c++", append(strict, "-fsyntax-only", "-x", "c++", source)...))
	checkAgreement(t, exec.Command(program))
}

func TestPythonAgreesWithTheModel(t *testing.T) {
	dir := t.TempDir()
	var names []string
	for _, c := range testCases() {
		write(t, dir, c.name+".py", testutil.Must(Python(c.model, c.options())))
		names = append(names, c.name)
	}
	modules := strings.Join(names, ", ")
	checkAgreement(t, exec.Command("python3", "-X", "utf8", "-W", "error", write(t, dir, "main.py", []byte(`
import sys, `+modules+`
for line in sys.stdin:
    fields = [int(text) for text in line.split()]
    print("\n".join(module.select(module.Shape(*fields)) or "" for module in [`+modules+`]))
`))))
}

// TestTorchExport runs testdata/test_torch.py on an export for each layout. The
// tree goes by the number of output channels, so that a test can pick its backend.
func TestTorchExport(t *testing.T) {
	dir := t.TempDir()
	for _, layout := range []conv.Layout{conv.NCHW, conv.NHWC} {
		m := testutil.Must(model.New(model.Spec{
			Info: model.Info{
				Settings: profile.Settings{Threads: 1, Layout: layout, DType: profile.Float32},
				Backends: []profile.Backend{
					ruled("other"), ruled("torch.mkldnn"), ruled("torch.native"),
					ruled("torch.nnpack", "transposed==0", "groups==1", "dh==1", "dw==1"), ruled("torch.packed"),
				},
			},
			Nodes: []model.Node{
				branch("m", 4, 1, 2), leaf("other torch.mkldnn torch.native torch.nnpack torch.packed"),
				branch("m", 8, 3, 4), leaf("torch.native other torch.mkldnn torch.nnpack torch.packed"),
				branch("m", 12, 5, 6), leaf("torch.nnpack torch.native other torch.mkldnn torch.packed"),
				leaf("torch.packed other torch.mkldnn torch.native torch.nnpack"),
			},
		}))
		answers := map[conv.Shape]string{testutil.Must(conv.Parse("c=4,h=31,w=31,m=4,k=3,p=1")): "torch.packed"}
		write(t, dir, "tuned_"+layout.String()+".py", testutil.Must(Torch(m, Options{Answers: answers})))
	}
	cmd := exec.Command(torch.WorkerCommand("")[0], "testdata/test_torch.py")
	cmd.Env = append(os.Environ(), "PYTHONPATH="+dir)
	out, err := cmd.CombinedOutput()
	t.Logf("%s", out)
	if err != nil {
		t.Fatal(err)
	}
}
