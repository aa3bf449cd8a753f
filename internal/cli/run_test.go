package cli

import (
	"encoding/binary"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/bench/netbench"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/onnxtest"
)

func writeFile(t *testing.T, name string, data []byte) {
	t.Helper()
	if err := os.WriteFile(name, data, 0o600); err != nil {
		t.Fatal(err)
	}
}

// inFolderWithNetwork writes net.onnx, which takes ReLU of ten times one channel plus the other.
func inFolderWithNetwork(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "net.onnx", onnxtest.Model(onnxtest.Input("x", "batch 2 width"), onnxtest.Output("../y"),
		onnxtest.Float32s("w", []float32{10, 1}, 1, 2, 1), onnxtest.Op("=sum = Conv x w"), onnxtest.Op("../y = Relu =sum")))
}

func runJSON(t *testing.T, flags string) (r netbench.Result) {
	t.Helper()
	out := mustRun(t, strings.Fields("run net.onnx --duration 20ms --format json "+flags)...)
	if err := json.Unmarshal([]byte(out), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

// npy returns a file as numpy.save writes it.
func npy(dtype, fortran, shape string, elements any) []byte {
	header := fmt.Sprintf("%-117s\n", fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }", dtype, fortran, shape))
	var order binary.ByteOrder = binary.LittleEndian
	if dtype[0] == '>' {
		order = binary.BigEndian
	}
	return testutil.Must(binary.Append([]byte("\x93NUMPY\x01\x00\x76\x00"+header), order, elements))
}

func TestRunReportsInEachFormat(t *testing.T) {
	inFolderWithNetwork(t)
	r := runJSON(t, "--input 1x2x9 --batch 3 --instances 2")
	if l := r.Latency; r.Inputs[0].String() != "x 3x2x9" || r.Profile != "embedded" || r.Machine.Arch == "" || r.RunsPerSecond <= 0 ||
		l.Min <= 0 || !slices.IsSorted([]float64{l.Min, l.P50, l.P90, l.P99, l.Max}) || r.PeakMemoryBytes <= 0 {
		t.Errorf("the result is %+v", r)
	}
	writeFile(t, "run.json", []byte(`{"model": "net.onnx", "input": ["x=1x2x9"], "duration": "10ms"}`))
	table := mustRun(t, "run", "--config", "run.json")
	for _, want := range []string{"=sum", "1,2,1,9,1,1,1,1,1,0,0,1", "fallback", "p90", "embedded"} {
		if !strings.Contains(table, want) {
			t.Errorf("%q is missing from\n%s", want, table)
		}
	}
	rows := testutil.Must(csv.NewReader(strings.NewReader(mustRun(t, "run", "--config", "run.json", "--format", "csv"))).ReadAll())
	if !slices.ContainsFunc(rows, func(row []string) bool { return slices.Equal(row[:3], []string{"layer", "'=sum", "Conv"}) }) {
		t.Errorf("the rows are %q", rows)
	}
	if _, err := os.Stat("convtune.db"); err == nil {
		t.Error("run made a store")
	}
}

func TestRunGuessesWhatTheModelLeavesOpen(t *testing.T) {
	t.Chdir(t.TempDir())
	y := onnxtest.Output("y")
	for want, parts := range map[string][][]byte{
		"[x 1x3x256x256]":        {onnxtest.Input("x", "n c h w"), y, onnxtest.Op("y = Relu x")},
		"[x 1x256 mask 1x256]":   {onnxtest.Input("x", "n a"), onnxtest.Input("mask", "n b"), y, onnxtest.Op("y = Mul x mask")},
		"[x 1x256 state 256x1]":  {onnxtest.Input("x", "n a"), onnxtest.Input("state", "256 n"), y, onnxtest.Op("y = MatMul x state")},
		"[x 1x256 state 2x1x1]":  {onnxtest.Input("x", "? ?"), onnxtest.Input("state", "2 ? 1"), y, onnxtest.Int64s("two", 2), onnxtest.Op("y = Reshape state two")},
		"[state 2x1]":            {onnxtest.Input("state", "2 ?"), y, onnxtest.Int64s("two", 2), onnxtest.Op("y = Reshape state two")},
		"[x 1x512]":              {onnxtest.Input("x", "n a"), y, onnxtest.Int64s("to", 2, 256), onnxtest.Op("y = Reshape x to")},
		"[x 1x256 row 1]":        {onnxtest.Input("x", "n a"), onnxtest.Declare(11, "row", onnxtest.Int64, "1"), y, onnxtest.Op("y = Gather x row")},
		"--input x={n}x{a}; the": {onnxtest.Input("x", "n a"), y, onnxtest.Int64s("to", 7), onnxtest.Op("y = Reshape x to")},
	} {
		writeFile(t, "net.onnx", onnxtest.Model(parts...))
		if r := runCLI(t, "", "run", "net.onnx", "--duration", "1ms"); !strings.Contains(r.stderr, want) || (r.code == exitOK) != (want[0] == '[') {
			t.Errorf("%s: exit %d, %s", want, r.code, r.stderr)
		}
	}
}

func TestRunPacesItsLoad(t *testing.T) {
	inFolderWithNetwork(t)
	if r := runJSON(t, "--input 1x2x9 --rate 100 --duration 100ms --instances 2"); r.Runs < 1 || r.Runs > 10 {
		t.Errorf("%d runs, where 10 were due", r.Runs)
	}
}

func TestRunReadsAndSavesArrays(t *testing.T) {
	inFolderWithNetwork(t)
	for name, file := range map[string][]byte{
		"float32":       npy("<f4", "False", "1, 2, 3", []float32{1, 2, -3, 4, 5, 6}),
		"float64":       npy("<f8", "False", "1, 2, 3", []float64{1, 2, -3, 4, 5, 6}),
		"big-endian":    npy(">f4", "False", "1, 2, 3", []float32{1, 2, -3, 4, 5, 6}),
		"Fortran order": npy("<f4", "True", "1, 2, 3", []float32{1, 4, 2, 5, -3, 6}),
	} {
		writeFile(t, "x.npy", file)
		runJSON(t, "--input x=x.npy --save out")
		saved := string(testutil.Must(os.ReadFile("out/_._y.npy")))
		if !strings.Contains(saved, "(1, 1, 3, )") || !strings.HasSuffix(saved, "\n"+string(onnxtest.Raw([]float32{14, 25, 0}))) {
			t.Errorf("%s: saved %q", name, saved)
		}
	}
}

func TestRunSavesNoOutputUnderAnothersName(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "net.onnx", onnxtest.Model(onnxtest.Input("x", "1"), onnxtest.Output("a/b"), onnxtest.Output("a_b"),
		onnxtest.Op("a/b = Neg x"), onnxtest.Op("a_b = Relu x")))
	writeFile(t, "x.npy", npy("<f4", "False", "1,", []float32{2}))
	runJSON(t, "--input x.npy --save out")
	for file, want := range map[string]float32{"out/a_b.npy": 2, "out/a_b_.npy": -2} {
		if saved := string(testutil.Must(os.ReadFile(file))); !strings.HasSuffix(saved, string(onnxtest.Raw([]float32{want}))) {
			t.Errorf("%s is %q, want %v", file, saved, want)
		}
	}
}

func TestRunRefusesADamagedArray(t *testing.T) {
	inFolderWithNetwork(t)
	whole := npy("<f4", "False", "1, 2, 3", make([]float32, 6))
	files := [][]byte{
		npy("|u1", "False", "1, 2, 3", make([]byte, 6)), npy("<f4", "False", "1, 2, 99999999999", []byte{}), npy("<f4", "False", "1, 2, -3", []byte{}),
		[]byte("\x93NUMPY\x02\x00\xff\xff\xff\xff"), []byte("\x93NUMPY\x01\x00\x00\x00"),
	}
	for length := range len(whole) {
		files = append(files, whole[:length])
	}
	for _, word := range []string{"'descr'", "'fortran_order'", "'shape'", "(", ")", "\n"} {
		files = append(files, []byte(strings.Replace(string(whole), word, strings.Repeat("?", len(word)), 1)))
	}
	for _, file := range files {
		writeFile(t, "x.npy", file)
		if r := runCLI(t, "", "run", "net.onnx", "--input", "x.npy", "--duration", "1ms"); r.code != exitFailure || !strings.Contains(r.stderr, "x.npy") {
			t.Errorf("%q: exit %d, %s", file, r.code, r.stderr)
		}
	}
}

func TestRunTunesAndThenDecidesFromTheStore(t *testing.T) {
	testutil.Slow(t)
	inFolderWithNetwork(t)
	tuned := runJSON(t, "--input 1x2x9 --tune 2s --profile mine")
	if tuned.Tuning == nil || tuned.Tuning.BeforeMS <= 0 || tuned.Tuning.AfterMS <= 0 {
		t.Errorf("the tuning is %+v", tuned.Tuning)
	}
	r := runJSON(t, "--input 1x2x9")
	layer := r.Layers[slices.IndexFunc(r.Layers, func(l netbench.Layer) bool { return l.Backend != "" })]
	if r.Profile != "mine" || layer.Source != "measured" || !strings.Contains(mustRun(t, "profiles"), "nhwc") {
		t.Errorf("profile %s decided %+v", r.Profile, layer)
	}
}

func TestRunTunesAQuantisedNetworkAndShowsItsLayersInInt8(t *testing.T) {
	t.Chdir(t.TempDir())
	const int8DType = 3
	writeFile(t, "net.onnx", onnxtest.Model(onnxtest.Input("x", "1 2 9"), onnxtest.Output("y"), onnxtest.Float32s("s", []float32{0.5}),
		onnxtest.Tensor("i", int8DType, []int{2, 2, 1}, onnxtest.Text(9, "\x01\x02\x03\xfc")), onnxtest.Float32s("v", []float32{1, 2}, 1, 2, 1),
		onnxtest.Op("q = QuantizeLinear x s"), onnxtest.Op("d = DequantizeLinear q s"), onnxtest.Op("w = DequantizeLinear i s"),
		onnxtest.Op("c = Conv d w"), onnxtest.Op("y = Conv c v")))
	for _, tt := range []struct{ flags, source string }{{"", "fallback"}, {"--tune 600ms", "measured"}, {"", "measured"}} {
		var got []string
		for _, l := range runJSON(t, tt.flags).Layers {
			if l.Backend != "" {
				got = append(got, fmt.Sprintln(l.Name, l.Int8, strings.HasPrefix(l.Backend, "int8"), l.Source))
			}
		}
		if want := []string{"c true true " + tt.source + "\n", "y false false " + tt.source + "\n"}; !slices.Equal(got, want) {
			t.Errorf("with %q, the layers are %q", tt.flags, got)
		}
	}
	if out := mustRun(t, "dispatch", "--dtype", "int8", "--format", "json", "c=8,h=8,w=8,m=8,k=3"); !strings.Contains(out, `"int8direct"`) {
		t.Errorf("the decision is %s", out)
	}
}

func TestRunRefusals(t *testing.T) {
	inFolderWithNetwork(t)
	for flags, want := range map[string]string{
		"--input z=1x2x3":                                        `no input "z"`,
		"--input 1x3x3":                                          "must be float32 of {batch}x2x{width}",
		"--input 1x2x3 --input 1x2x3":                            "twice",
		"--input 9999x2x99999":                                   "limit",
		"--input photo.jpg":                                      "FILE.npy",
		"--input 1x2x3 --rate 0":                                 "--rate",
		"--input 1x2x3 --threads 0":                              "--threads",
		"--input 1x2x3 -o net.onnx":                              "overwrite",
		"--input 1x2x3 --profile nobody":                         "nobody",
		"--input 1x2x3 --against tensorflow":                     "onnxruntime",
		"--input 1x2x3 --against onnxruntime --python ./missing": "--python",
	} {
		if r := runCLI(t, "", strings.Fields("run net.onnx "+flags)...); r.code == exitOK || !strings.Contains(r.stderr, want) {
			t.Errorf("%s: exit %d, %s", flags, r.code, r.stderr)
		}
	}
}

func TestRunGivesEachLayersShareOfThePeak(t *testing.T) {
	inFolderWithNetwork(t)
	r := runJSON(t, "--input 1x2x900")
	for _, l := range r.Layers {
		want := 0.0
		if l.Operator == "Conv" {
			want = 2 * 900
		}
		if got := l.OfPeak * r.PeakMACs * l.TimeMS / 1000; math.Abs(got-want) > 1e-6*want || r.OfPeak <= 0 {
			t.Errorf("the share of %s stands for %g multiply-adds, want %g", l.Operator, got, want)
		}
	}
}

func TestCompareGatesOnANetworksLatency(t *testing.T) {
	inFolderWithNetwork(t)
	r := runJSON(t, "--input 1x2x9")
	save := func(name string, p50, p90 float64) {
		r.Runs, r.Latency.P50, r.Latency.P90 = 100, p50, p90
		writeFile(t, name, testutil.Must(json.Marshal(r)))
	}
	save("old.json", 10, 11)
	save("same.json", 10.5, 11)
	save("slow.json", 13, 14)
	save("noisy.json", 13, 40)
	r.Inputs[0].Shape = []int{9, 2, 1}
	save("other.json", 10, 11)
	for name, want := range map[string]int{"same.json": 0, "slow.json": exitRegression, "noisy.json": exitUnconfirmed, "other.json": 1} {
		if got := runCLI(t, "", "compare", "old.json", name); got.code != want {
			t.Errorf("%s gives %+v, want the exit code %d", name, got, want)
		}
	}
}
