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

var strictC = strings.Fields("-Wall -Wextra -Werror -Wshadow -Wconversion -pedantic")

func commaSeparated(values []int64) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ", ")
}

func TestCAgreesWithTheModel(t *testing.T) {
	dir := t.TempDir()
	var includes, calls string
	for _, c := range testCases() {
		includes += fmt.Sprintf("#include %q\n", write(t, dir, c.name+".h", testutil.Must(C(c.model, c.options()))))
		calls += fmt.Sprintf(`
			%[1]s_shape %[1]s_s;
			%[1]s_backend %[1]s_all[%[2]s_NUM_BACKENDS];
			memcpy(&%[1]s_s, v, sizeof v);
			puts(%[1]s_backend_name(%[1]s_select(%[1]s_s)));
			if (ranks) {
				if (%[1]s_rank(%[1]s_s, limit, NULL, 0)) return 1;
				count = %[1]s_rank(%[1]s_s, limit, %[1]s_all, %[2]s_NUM_BACKENDS);
				for (size_t i = 0; i < count; i++) printf("%%s ", %[1]s_backend_name(%[1]s_all[i]));
				puts("");
			}`, c.name, strings.ToUpper(c.name))
	}
	source := write(t, dir, "main.c", []byte(includes+includes+`
		#include <inttypes.h>
		#include <stdio.h>
		#include <string.h>
		int main(void) {
			const int64_t limits[] = {`+commaSeparated(workspaces)+`};
			for (int64_t v[19], line = 0;; line++) {
				for (int i = 0; i < 19; i++) {
					if (scanf("%" SCNd64, &v[i]) != 1) return 0;
				}
				const int64_t `+fmt.Sprintf("ranks = line %% %d == 0, limit = limits[line %% %d];", rankEvery, len(workspaces))+`
				size_t count = 0;`+calls+`
				for (size_t i = 0; i < count; i++) {
					const configured_backend b = configured_all[i];
					printf("%s %" PRId64 " %" PRId64 " %" PRId64 "\n", configured_backend_kernel(b),
						configured_backend_param(b, "k1"), configured_backend_param(b, "mr"), configured_backend_workspace(b, configured_s));
				}
			}
		}
	`))
	program := filepath.Join(dir, "main")
	run(t, exec.Command("cc", append(strictC, "-std=c99", "-O2", "-ftrapv", "-o", program, source)...))
	run(t, exec.Command("c++", append(strictC, "-fsyntax-only", "-x", "c++", source)...))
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
limits = [`+commaSeparated(workspaces)+`]
for i, line in enumerate(sys.stdin):
    fields, ranking, limit = [int(text) for text in line.split()], [], limits[i % len(limits)]
    for module in [`+modules+`]:
        s = module.Shape(*fields)
        print(module.select(s) or "")
        if i % `+fmt.Sprint(rankEvery)+` == 0:
            ranking = module.rank(s) if limit < 0 and i % 4 else module.rank(s, limit)
            print("".join(b + " " for b in ranking))
    for b in ranking:
        print(module.kernel(b), module.params(b).get("k1", 0), module.params(b).get("mr", 0), module.workspace(b, s))
`))))
}

func TestExpressionsInC(t *testing.T) {
	dir, c := t.TempDir(), expressions()
	source := write(t, dir, "main.c", append(testutil.Must(C(c.model, c.options())), `
		#include <inttypes.h>
		#include <stdio.h>
		#include <string.h>
		int main(void) {
			for (int64_t v[19];;) {
				for (int i = 0; i < 19; i++) {
					if (scanf("%" SCNd64, &v[i]) != 1) return 0;
				}
				embedded_shape s;
				embedded_backend all[EMBEDDED_NUM_BACKENDS];
				memcpy(&s, v, sizeof s);
				for (size_t i = 0, count = embedded_rank(s, -1, all, EMBEDDED_NUM_BACKENDS); i < count; i++) {
					printf("%s %" PRId64 "\n", embedded_backend_name(all[i]), embedded_backend_workspace(all[i], s));
				}
			}
		}
	`...))
	for compiler, language := range map[string]string{"cc": "-std=c99", "c++": "-xc++"} {
		program := filepath.Join(dir, "main")
		run(t, exec.Command(compiler, append(strictC, language, "-fsanitize=undefined", "-fno-sanitize-recover=all", "-o", program, source)...))
		checkExpressions(t, exec.Command(program))
	}
}

func TestExpressionsInPython(t *testing.T) {
	c := expressions()
	checkExpressions(t, exec.Command("python3", "-W", "error", write(t, t.TempDir(), "main.py", append(testutil.Must(Python(c.model, c.options())), `
import sys
for line in sys.stdin:
    s = Shape(*map(int, line.split()))
    s = s._replace(transposed=bool(s.transposed))
    for b in rank(s):
        print(b, workspace(b, s))
`...))))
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
