package cli

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/bench"
	"github.com/convtune/convtune/internal/testutil/workertest"
)

func TestAWorkloadGoesFromTuningToEveryUse(t *testing.T) {
	t.Chdir(t.TempDir())
	var words []string
	for _, word := range workertest.Command("@Acme X1", "quick:1000", "usual:3000:default") {
		words = append(words, "'"+word+"'")
	}
	worker, load := []string{"--worker", strings.Join(words, " ")}, strings.Fields("--pass backward-data --dtype bf16 --device npu")
	run := func(line string, more ...[]string) string {
		t.Helper()
		return mustRun(t, slices.Concat(append([][]string{strings.Fields(line)}, more...)...)...)
	}
	const name = "acme-x1-t1-backward-data-bfloat16-npu-quick-usual"
	run("tune "+timedShape+" --samples 8 --bounds macs=..1e4", worker, load)
	run("tune --samples 1 --bounds macs=..1e4 --profile "+name, worker)
	run("export --format csv -o times.csv")
	for line, want := range map[string]string{
		"dispatch " + timedShape + " --format csv":                            ",embedded,",
		"dispatch " + timedShape + " --format csv " + strings.Join(load, " "): "quick,measured,true,1," + name,
		"profiles --format csv":                                               ",backward-data,npu,conv\n",
		"export --format c":                                                   "Settings: bfloat16, nchw, threads 1, backward-data, npu",
		"export --format go":                                                  "Machine:  Acme X1 beside",
		"report -o -":                                                         "npu · backward-data · bfloat16",
		"compare times.csv " + name:                                           "quick",
		"import times.csv --db other.db --format json":                        `"pass": "backward-data"`,
	} {
		if got := run(line); !strings.Contains(got, want) {
			t.Errorf("%s: no %q in\n%.2000s", line, want, got)
		}
	}
	var result bench.Result
	if err := json.Unmarshal([]byte(run("bench "+timedShape+" --db none.db --format json --runs 1", worker, load)), &result); err != nil ||
		result.Settings.Pass != "backward-data" || result.Machine.Device != "Acme X1" {
		t.Errorf("bench gives %+v, %v", result, err)
	}
	run("bench "+timedShape+" --format json --runs 1 -o forward.json", worker)
	for line, want := range map[string]string{
		"dispatch " + timedShape + " --pass backward-data": "none is for pass backward-data, dtype float32, device cpu",
		"tune --pass forward --profile " + name:            "pass --pass=backward-data",
		"tune --pass backward-weights":                     "such as --backends torch",
		"tune --pass backward":                             "must be forward, backward-data or backward-weights",
		"tune --dtype int4":                                "only float32, bfloat16, float16, tf32 and int8 can be timed",
		"bench net:resnet18 --device CUDA0":                "must be cpu, or a kind",
		"export --format torch":                            "runs only forward float32 convolutions",
		"compare forward.json times.csv":                   "different work",
	} {
		if r := runCLI(t, "", strings.Fields(line)...); r.code == exitOK || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: got %+v, want %q", line, r, want)
		}
	}
}
