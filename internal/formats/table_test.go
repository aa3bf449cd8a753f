package formats

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

const cleanTable = `c,h,w,m,kh,kw,a.x_us,b_us,default
1024,7,7,8,3,3,6136.6,1234,a.x
16,9,9,8,1,1,,0.5,b
`

// timings is a table in a form that can be compared.
type timings struct {
	Backends []profile.Backend
	Samples  []profile.Sample
	Device   string
}

func readTimings(text string) (table timings, warnings string, err error) {
	read, err := ReadTable("gfx90a68.HIP.fdb.txt", strings.NewReader(text), TimingOptions{Warn: func(w string) { warnings += w + "\n" }})
	if err != nil {
		return table, warnings, err
	}
	return timings{read.InferBackends(), read.Samples(), read.Device}, warnings, nil
}

func mustReadTimings(t *testing.T, text string) (timings, string) {
	t.Helper()
	table, warnings, err := readTimings(text)
	if err != nil {
		t.Fatal(err)
	}
	return table, warnings
}

func describeTimes(samples []profile.Sample) string {
	var parts []string
	for _, s := range samples {
		part := s.Shape.String()
		for _, m := range s.Measurements {
			if m.Status == profile.OK {
				part += fmt.Sprintf(" %s=%v", m.Backend, m.TimeUS)
			}
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "|")
}

func tableVariants() map[string]string {
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanTable) }
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(order, mark).NewEncoder().String(swap(",", "\t", "\n", "\r\n"))
		return text
	}
	return map[string]string{
		"byte-order mark":      "\ufeff" + cleanTable,
		"UTF-16":               utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 big-endian":    utf16(unicode.BigEndian, unicode.UseBOM),
		"Windows-1252":         swap("_us", " (\xb5s)"),
		"Windows-1252 numbers": swap("6136.6", "6\xa0136.6", "1234", "1\x92234", "16,", "16\xa0,", ",,", ",\x96,"),
		"CR alone":             swap("\n", "\r"),
		"decimal commas":       "sep=;\n" + swap(",", ";", "6136.6", "6136,6", "0.5", "0,5"),
		"thousands in points":  swap(",", ";", "6136.6", "6.136,6", "0.5", "0,5", "1024", "1.024", "1234", "1.234"),
		"thousands in commas":  swap("6136.6", `"6,136.600"`, "1024", `"1,024"`, "1234", `"1,234"`),
		"thousands in spaces":  swap("6136.6", "6\u00a0136.6"),
		"milliseconds":         swap("_us", "_ms", "6136.6", "6.1366", "1234", "1.234", "0.5", "5E-04"),
		"upper case":           strings.ToUpper(cleanTable),
		"title and empty rows": "Timings, March\n,,,\n" + swap("a.x\n", "a.x\n,,,,,,,,\n\n# a \"note\n"),
		"a row of totals":      swap("c,h", "name,c,h", "1024", "l1,1024", "16,", "l2,16,") + "Total,1040,16,16,16,4,4,1,1,\n",
		"two files joined":     swap("16,9", "\ufeffc,h,w,m,kh,kw,a.x_us,b_us,default\n16,9"),
		"NumPy's header":       "# " + cleanTable,
		"pandas's floats":      swap("16,9", "16.0,9.0", ",,", ",NaN,"),
		"other titles and order": "b [us], default, kernel_size, out_channels, in_channels, H, W, a.x_us,\n" +
			"1234, a.x, 3, 8, 1024, 7, 7, 6136.6,\n0.5, b, 1, 8, 16, 9, 9, n/a,",
	}
}

func TestSpreadsheetsGiveTheCleanResult(t *testing.T) {
	want, _ := mustReadTimings(t, cleanTable)
	if got := describeTimes(want.Samples); got != "1,1024,7,7,8,3,3,1,1,0,0,1 a.x=6136.6 b=1234|1,16,9,9,8,1,1,1,1,0,0,1 b=0.5" {
		t.Fatalf("the clean table gave %s", got)
	}
	for name, text := range tableVariants() {
		if got, _, err := readTimings(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestWindows1252GivesTheSameShapesAndTimes(t *testing.T) {
	const text = "Durées\nNº;network;c;h;w;m;kernel;a (µs);b_µs;c (ms);µs\n7;réseau;1\u00a0024;9;9;8;3×5;1\u00a0234,5;–;2;3\n"
	const want = "1,1024,9,9,8,3,5,1,1,0,0,1 a=1234.5 c=2000"
	if table, _ := mustReadTimings(t, text); describeTimes(table.Samples) != want {
		t.Errorf("UTF-8: got %s, want %s", describeTimes(table.Samples), want)
	}
	table, warnings := mustReadTimings(t, testutil.Must(charmap.Windows1252.NewEncoder().String(text)))
	if got := describeTimes(table.Samples); got != want || len(table.Backends) != 3 {
		t.Errorf("Windows-1252: got %s of %v, want %s", got, table.Backends, want)
	}
	if table.Samples[0].Network != "r\ufffdseau" || !strings.Contains(warnings, "save the file as UTF-8") {
		t.Errorf("the network is %q, and the warnings are %q", table.Samples[0].Network, warnings)
	}
}

func TestTableFaultsHaveALineAndACause(t *testing.T) {
	for text, want := range map[string]string{
		shapeA:                    "found no header",
		"c,h,w,m,k\n1,1,1,1,1":    "line 1: the header has no column of times",
		"title\nc,h,w,m,k,a_us\n": "line 2: the table has a header but no rows",
		"c\x00,\x00h\x00":         "UTF-16 without a byte-order mark",
		"c,h,w,m,k,a_std_us,gflop_s\n1,1,1,1,1,1,1":                      "no column holds a backend's forward time",
		"c,h,w,m,k,algo,cpu_us,gpu_us\n1,1,1,1,1,a,1,1\n1,1,1,1,1,b,2,2": "a row for each backend, but several columns hold times",
		"c,h,w,m,k,algo,time_us\n1,1,1,1,1,,1":                           "line 2: backend name",
		"c,h,w,m,k,dtype,a_us\n1,1,1,1,1,banana,1":                       `line 2: dtype is "banana", but must be one of`,
		"c,h,w,m,k,threads,a_us\n1,1,1,1,1,1,1\n1,1,1,1,1,4,1":           "rows of both threads 1 and threads 4",
		"c,h,w,m,k,algo,total_ms,im2col_ms\n":                            `either "total_ms" or "im2col_ms"`,
		"c,h,w,m,k,a_us,a_ms\n":                                          "both give the time of a",
		"c,h,w,m,k,a\x1b_us\n1,1,1,1,1,1":                                "control characters",
		"c;h;w;m;k;a_us\n1;1;1;1;1;1.234":                                `line 2: a_us is "1.234", but its mark could be decimal`,
		cleanTable + "16,9,9,8,1,1,fast,1,b":                             `line 4: a.x_us is "fast", but must be a number`,
		cleanTable + "16,9,9,8,1,1,\x962,1,b":                            "line 4: a.x_us is",
		cleanTable + "16,9,9,8,1,1,2,5,1,b":                              "line 4: the row has 10 cells, but the header has 9",
		cleanTable + "16,9,9,8,1,1,2":                                    "line 4: the row has 7 cells",
		cleanTable + "0,9,9,8,1,1,2,1,b":                                 "line 4: invalid shape: c is 0",
		cleanTable + "#REF!,9,9,8,1,1,2,1,b":                             `line 4: c is "#REF!"`,
		cleanTable + "1,9,9,8,1,1,2,1,\"b\n1,2\n":                        `line 4: extraneous or missing "`,
		"c,h,w,m,k,count,a_us\n1,1,1,1,1,-1,1":                           "line 2: count is",
		findDBKeyA + "=A:1,0,x\n" + findDBKeyB + "=A:1":                  `line 2: entry "A:1" is not`,
		findDBKeyA + "=A:fast,0,x":                                       "needs numbers",
		findDBKeyA + "=A:1,0,x\n1-2=A:1,0,x":                             "line 2: \"1-2\" is not a find-db key",
	} {
		if _, _, err := readTimings(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error = %v, want %q", text, err, want)
		}
	}
}

func TestImpossibleTimesAreMissingAndRepeatsTakeTheMedian(t *testing.T) {
	const text = "c,h,w,m,k,a_us,b_us\n1,1,1,1,1,9,0\n1,1,1,1,1,1,4\n1,1,1,1,1,2,6\n2,1,1,1,1,-3,NaN\n3,1,1,1,1,inf,7"
	_, warnings := mustReadTimings(t, text)
	merged, _ := Merge(testutil.Must(ReadTable("f", strings.NewReader(text), TimingOptions{})))
	if got, want := describeTimes(merged), "1,1,1,1,1,1,1,1,1,0,0,1 a=2 b=5|1,3,1,1,1,1,1,1,1,0,0,1 b=7"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if !strings.Contains(warnings, "4 (first at line 2)") {
		t.Errorf("warnings = %q", warnings)
	}
}

func TestOnlyRunTimesBecomeBackends(t *testing.T) {
	for _, tt := range []struct{ titles, want, ignored string }{
		{"direct_us,direct_std_us,gemm_us,gemm_std_us", "direct=1 gemm=3", `["direct_std_us" "gemm_std_us"]`},
		{"a_us,b_us,setup_us,best_us,total_time_us,gflop_s,images_per_sec", "a=1 b=2", `["setup_us" "best_us" "total_time_us" "gflop_s" "images_per_sec"]`},
		{"a min (us),a mean (us),a std dev (us),b_p99_us,b_median_us,b_avg_us", "a=2 b=5", `["a min (us)" "a std dev (us)" "b_p99_us" "b_avg_us"]`},
		{"a_fwd_us,a_bwd_us,b_fwd_us,b_wgrad_us", "a_fwd=1 b_fwd=3", `["a_bwd_us" "b_wgrad_us"]`},
		{"a_total_us,b_total_us", "a_total=1 b_total=2", ""},
		{"a_mean_us,b_min_us,gemm_us,gemm_packed_us,slow_s", "a_mean=1 b_min=2 gemm=3 gemm_packed=4 slow=5e+06", ""},
		{"a_us,b_us,time_us,algo", "a=1 b=2", `["time_us" "algo"]`},
		{"time_us", "time=1", ""},
		{"torch_us,torch_compile_us,max_autotune_us,cudnn_best_us,std_conv_us", "cudnn_best=4 max_autotune=3 std_conv=5 torch=1 torch_compile=2", ""},
		{"channels_first_mean_us,channels_first_std_us,channels_last_mean_us", "channels_first=1 channels_last=3", `["channels_first_std_us"]`},
		{"a_us,b_us,best_algo_us,c_std_us", "a=1 b=2", `["best_algo_us" "c_std_us"]`},
		{"Gemm_us,GemmStd_us,GEMMStdDev_us,GemmP99_us,stdGemm_us", "Gemm=1", `["GemmStd_us" "GEMMStdDev_us" "GemmP99_us" "stdGemm_us"]`},
		{"GemmFwd_us,GemmFwdStd_us,AsmBwdWrW_us,FirstTry_us", "AsmBwdWrW=3 FirstTry=4 GemmFwd=1", `["GemmFwdStd_us"]`},
		{"a_us,a_stds_us,a ± (us),a+/-_us,a_lo_us,a_ci_high_us", "a=1", `["a_stds_us" "a ± (us)" "a+/-_us" "a_lo_us" "a_ci_high_us"]`},
		{"a_us,a_p20_us,a_q75_us,a_p99.9_us,a_q8_us", "a=1 a_q8=5", `["a_p20_us" "a_q75_us" "a_p99.9_us"]`},
		{"a_us,a_pack_us,reorder_a_us,a_h2d_us,a_tune_us,b_pack_us", "a=1 b_pack=6", `["a_pack_us" "reorder_a_us" "a_h2d_us" "a_tune_us"]`},
		{"a_us,mpix_s,b_tok_s,calls_per_ms", "a=1", `["mpix_s" "b_tok_s" "calls_per_ms"]`},
		{"a_inference_s,b_per_iter_s", "a_inference=1e+06 b_per_iter=2e+06", ""},
		{"a_us,a_bwdd_us,a_bwdw_us", "a=1", `["a_bwdd_us" "a_bwdw_us"]`},
		{"algo,total_us,transform_us", "1=2", `["transform_us"]`},
		{"algo,weight_load_us,jit_compile_us,time_us", "1=4", `["weight_load_us" "jit_compile_us"]`},
		{"algo,max_us,gpu_us", "1=3", `["max_us"]`},
		{"solver,std_us,latency (us),max_us", "1=3", `["std_us" "max_us"]`},
	} {
		row := "1,1,1,1,1"
		for i := range strings.Count(tt.titles, ",") + 1 {
			row += fmt.Sprint(",", i+1)
		}
		table, warnings, err := readTimings("c,h,w,m,k," + tt.titles + "\n" + row)
		_, got, _ := strings.Cut(describeTimes(table.Samples), " ")
		_, ignored, _ := strings.Cut(warnings, "columns ")
		if ignored, _, _ = strings.Cut(ignored, "\n"); err != nil || got != tt.want || ignored != tt.ignored {
			t.Errorf("%s: got %s, ignoring %s (%v)", tt.titles, got, ignored, err)
		}
	}
}

// TestTablesAreReadOrExplained gives each table's times without their shapes, or a part of its error.
func TestTablesAreReadOrExplained(t *testing.T) {
	for _, tt := range []struct{ name, titles, rows, want, warning string }{
		{"a sure title wins", "cores,threads,precision,dtype,a_us", "8,1,fp16,fp32,5", "a=5", `["cores" "precision"]`},
		{"the likelier title wins", "format,layout,a_us", "nhwc,nchw,5", "a=5", `["format"]`},
		{"two sure titles", "threads,nthr,a_us", "1,2,5", "both give threads", ""},
		{"inference and training", "name,mode,a_us", "x,inference,5|y,training,7", `differ in "mode"`, ""},
		{"inference and a pass", "phase,a_us", "inference,5|bwdd,7|bwdw,9", "a=5", "2 backward"},
		{"results of padding", "padded_flops,pad_waste,scratchpad,a_us", "12,0.5,0,5", "a=5", "padded_flops"},
		{"a padding", "pad_before,a_us", "1,5", "seems to be part of the shape", ""},

		{"frameworks", "framework,a_us", "torch,5|tf,7", `differ in "framework" ("torch" and "tf")`, ""},
		{"frameworks and runs", "run,framework,a_us", "1,torch,5|2,tf,7", `differ in "framework"`, ""},
		{"runtimes", "runtime,a_us", "ort,5|tvm,7", `differ in "runtime"`, ""},
		{"modes of one layer", "mode,a_us", "inference,5|training,7", `differ in "mode"`, ""},
		{"a library's algorithms", "library,algo,time_us", "x,a,5|y,a,6|x,b,7", `differ in "algo"`, ""},
		{"a small number", "intra_op_threads,a_us", "1,5|4,7", `differ in "intra_op_threads"`, ""},
		{"tiles", "tile,a_us", "4 x 4,5|2-stage,7", `differ in "tile"`, ""},
		{"versions", "torch_version,a_us", "2.1,5|2.2,7", `differ in "torch_version"`, ""},
		{"an empty label", "op,a_us", ",5|relu,7", `differ in "op"`, ""},
		{"fractions", "sparsity,a_us", "0.1,5|0.6,7", `differ in "sparsity"`, ""},
		{"shares", "density,a_us", "10%,5|60%,7", `differ in "density"`, ""},
		{"patterns", "pruning,a_us", "2:4,5|4:8,7", `differ in "pruning"`, ""},
		{"large numbers", "tile_bytes,a_us", "16384,5|65536,7", `differ in "tile_bytes"`, ""},
		{"limits", "workspace_limit_mb,a_us", "8,5|64,7", `differ in "workspace_limit_mb"`, ""},
		{"switches", "max_unroll,pack,a_us", "4,0,5|4,1,7", `differ in "pack"`, ""},
		{"a label that ends like a date", "update,a_us", "x,5|y,7", `differ in "update"`, ""},
		{"named rows", "name,network,alpha,a_us", "x,p,0.5,5|y,q,1e-3,7", `differ in "alpha"`, ""},
		{"later rows", "bits,a_us,b_us", "8,5,|8,,6|32,,7", `differ in "bits"`, ""},
		{"one value in two spellings", "alpha,a_us", "0.5,5|0.50,7", "a=6", "alpha"},
		{"statistics", "id,sd,a_cv,p95,max,max_abs_err,GFLOP/s,peak_mem_mb,a_us", "1,0.5,1,2,3,4,5,6,5|2,0.7,2,3,4,5,6,7,7", "a=6", "a_cv"},
		{"dates", "on,started_at,a_us", "3/1/2026,1767225600,5|4/1/2026,1767312000,7", "a=6", "started_at"},
		{"labels without a backend", "kind,time_us", "x,5|y,7", `nothing says whose time "time_us" is`, ""},
		{"labels of other backends", "framework,a_us,b_us", "torch,5,|tf,,7", "a=5 b=7", "framework"},
		{"labels of other rows", "algo,family,time_us", "a,x,5|b,y,7", "a=5 b=7", "family"},
		{"a row without a time", "status,a_us", "failed,|ok,5", "a=5", "status"},
		{"true repeats", "run_id,Trial,timestamp,when,host,a_us", "r1,1,Mon,2026-01-02 10:00,x,5|r2,2,Tue,2026-01-02 10:01,x,7", "a=6", "host"},
		{"repeated results", "gflops,error,winner,a_std_us,a_us,b_us", "9,1e-5,a,1,5,6|8,2e-5,b,2,7,6", "a=6 b=6", "winner"},
		{"repeated layers", "layer,stage,a_us", "conv1,early,5|conv9,late,7", "a=6", "stage"},

		{"a name in doubt", "a_us,weight_load_us", "5,7", "a=5 weight_load=7", `taking "weight_load_us" for a backend`},
		{"a dtype in a title", "a_us,fp16_a_us", "5,7", "a=5 fp16_a=7", `column "fp16_a_us" names dtype float16, but the table is read as float32`},
		{"a dtype in a name", "algo,time_us", "a_int8,5", "a_int8=5", `backend "a_int8" names dtype int8`},
		{"rows in two cases", "algo,time_us", "direct,5|DIRECT,7", `"direct" and "DIRECT" differ only in case`, ""},
		{"columns in two cases", "direct_us,DIRECT_us", "5,7", "DIRECT=7 direct=5", "differ only in case"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			text := "c,h,w,m,k," + tt.titles + strings.ReplaceAll("|"+tt.rows, "|", "\n8,8,8,8,3,")
			var warnings string
			table, err := ReadTable("f", strings.NewReader(text), TimingOptions{Warn: func(w string) { warnings += w + "\n" }})
			if err != nil {
				if tt.warning != "" || !strings.Contains(err.Error(), tt.want) {
					t.Errorf("error = %v, want %s", err, tt.want)
				}
				return
			}
			merged, _ := Merge(table)
			if _, got, _ := strings.Cut(describeTimes(merged), " "); got != tt.want || !strings.Contains(warnings, tt.warning) {
				t.Errorf("got %s with warnings %q, want %s with %q", got, warnings, tt.want, tt.warning)
			}
		})
	}
}

func TestAThirdAxisIsRefusedByItsColumn(t *testing.T) {
	for _, tt := range []struct{ titles, row, column string }{
		{"n,c,d,h,w,m,kd,kh,kw", "1,8,6,9,9,8,3,3,3", "kd"},
		{"n,c,d,h,w,m,kd,kh,kw", "1,8,2,9,9,8,1,3,3", "d"},
		{"c,D,H,W,m,k", "8,2,9,9,8,3", "D"},
		{"c,h,w,m,k,d", "8,99,99,8,3,16", "d"},
		{"c,h,w,m,k,dilation,d", "8,9,9,8,3,1,2", "d"},
		{"c,h,w,m,k,Depth", "8,9,9,8,3,2", "Depth"},
		{"c,h,w,m,k,D (depth)", "8,9,9,8,3,2", "D (depth)"},
		{"ic,id,ih,iw,oc,kh,kw", "8,4,9,9,8,3,3", "id"},
		{"c,h,w,m,k,sd,sh,sw", "8,9,9,8,3,2,1,1", "sd"},
		{"c,h,w,m,k,od", "8,9,9,8,3,4", "od"},
		{"c,h,w,m,k,pd", "8,9,9,8,3,1", "pd"},
		{"c,h,w,m,k,dd", "8,9,9,8,3,2", "dd"},
		{"c,h,w,m,k,pad_front", "8,9,9,8,3,1", "pad_front"},
		{"c,h,w,m,k,kernel_depth", "8,9,9,8,3,3", "kernel_depth"},
		{"C,H,W,K,T,R,S", "8,9,9,8,3,3,3", "T"},
		{"c,h,w,m,kernel_size", "8,9,9,8,3x3x3", "kernel_size"},
		{"c,h,w,m,k,layout", "8,9,9,8,3,NDHWC", "layout"},

		{"c,h,w,m,k,d", "8,9,9,8,3,2", ""},
		{"c,h,w,m,k,s,p,d", "8,99,99,8,3,1,0,12", ""},
		{"c,d,h,w,m,kd,kh,kw,pd", "8,1,9,9,8,1,3,3,0", ""},
		{"id,ic,ih,iw,oc,k", "7,8,9,9,8,3", ""},
		{"c,h,w,m,k,sh,sw,b_us,sd", "8,9,9,8,3,1,1,50,2", ""},
	} {
		_, _, err := readTimings(tt.titles + ",a_us\n" + tt.row + ",5")
		if tt.column == "" && err != nil || tt.column != "" && (!strings.Contains(fmt.Sprint(err), "is 3-D") || !strings.Contains(fmt.Sprint(err), strconv.Quote(tt.column))) {
			t.Errorf("%s: error = %v, want 3-D for the column %q", tt.titles, err, tt.column)
		}
	}
}

func TestCellsAndGapsSayWhyTheyHaveNoTime(t *testing.T) {
	const long = "c,h,w,m,k,backend,time_us"
	for _, tt := range []struct{ name, titles, rows, want string }{
		{"words", "c,h,w,m,k,a_ms,b_ms,c_ms,d_ms,e_ms", "1,2,> 3,,untimed,OOM", "a:ok b:lower_bound c:unsupported e:out_of_memory"},
		{"a repeat fills a gap", "c,h,w,m,k,a_us,b_us", "1,2,|1,2,3", "a:ok b:ok"},
		{"nearly complete", long, "1,a,1|2,a,1|2,b,1", "a:ok b:unsupported"},
		{"kernels for few shapes", long, "1,a,1|2,a,1|3,a,1|4,a,1|2,b,1|3,c,1", "a:ok b:unsupported c:unsupported"},
		{"a search", long, "1,a,1|1,b,|2,b,1|3,c,1", "a:ok b:unsupported"},
		{"a search by columns", "c,h,w,m,k,g:min_x=1_us,g:min_x=2_us,g:min_x=3_us", "1,5,,unsupported|2,,5,", "g:min_x=1:ok g:min_x=3:unsupported"},
		{"configurations that refuse", "c,h,w,m,k,g:a_std_b=1_us,g:a_std_b=2_us,g:a_std_b=2_std_us", "1,5,,|2,5,5,1", "g:a_std_b=1:ok g:a_std_b=2:unsupported"},
	} {
		text := tt.titles
		for row := range strings.SplitSeq(tt.rows, "|") {
			text += "\n" + strings.Replace(row, ",", ",8,8,8,3,", 1)
		}
		merged, _ := Merge(testutil.Must(ReadTable("f", strings.NewReader(text), TimingOptions{})))
		var got []string
		for _, m := range merged[0].Measurements {
			got = append(got, fmt.Sprint(m.Backend, ":", m.Status))
		}
		if strings.Join(got, " ") != tt.want {
			t.Errorf("%s: got %v, want %s", tt.name, got, tt.want)
		}
	}
}

func TestABackendsNameSelectsItsConfigurations(t *testing.T) {
	wide, cells, long := "c,h,w,m,k,direct_us", "\n8,8,8,8,3,1", "c,h,w,m,k,backend,time_us\n8,8,8,8,3,direct,1"
	for i := range 3000 {
		name := fmt.Sprintf("gemm:mr=%d:kc=%d", i%3, i)
		wide, cells, long = wide+","+name+"_us", cells+",2", long+"\n8,8,8,8,3,"+name+",2"
	}
	for _, text := range []string{wide + cells, long} {
		for pattern, want := range map[string]int{"gemm": 3000, "gemm:mr=1": 1000, "direct": 1} {
			if got := testutil.Must(ReadTable("f", strings.NewReader(text), TimingOptions{Backends: []string{pattern}})).Backends; len(got) != want {
				t.Errorf("%s selects %d backends, want %d", pattern, len(got), want)
			}
		}
	}
}

func TestRefusalsCountTowardsTheLimitOnTimes(t *testing.T) {
	var text strings.Builder
	for i := range 3300 {
		fmt.Fprintf(&text, "%d-8-8-1x1-8-8-8-1-0x0-1x1-1x1-0-NCHW-FP32-F=S%d:1,0,x\n", i+1, i)
	}
	if _, _, err := readTimings(text.String()); !strings.Contains(fmt.Sprint(err), "3300 shapes by 3300 backends") {
		t.Errorf("error = %v", err)
	}
}

func TestSettingsInFreeTextGetAWarning(t *testing.T) {
	for line, want := range map[string]string{
		"ResNet50 timings (FP16)":            "line 1 names dtype float16",
		"# backward data":                    "names pass " + backwardData,
		"# OMP_NUM_THREADS=4":                "names threads 4",
		"# channels_last":                    "names layout nhwc",
		"# fp32 forward, NCHW, 1 thread, v2": "",
	} {
		if _, warnings := mustReadTimings(t, line+"\n"+cleanTable); !strings.Contains(warnings, want) || (want == "") != (warnings == "") {
			t.Errorf("%s: warnings = %q, want %q", line, warnings, want)
		}
	}
}

func TestExplainedTitlesAndUnknownSettingsOfShapes(t *testing.T) {
	const plain = "1,8,9,9,4,3,3,1,1,0,0,1"
	for _, tt := range []struct{ text, want, warning string }{
		{"c,h,w,m,k,S (seed),N (runs)\n8,9,9,4,3,2,50", plain, `["S (seed)" "N (runs)"]`},
		{"C (channels),H (px),W (input - time),K (number of filters),R,S,N (images in a batch),sh,sw\n8,9,9,4,3,3,1,1,1", plain, ""},
		{"c,H (output height),H (input),w,m,k\n8,7,9,9,4,3", plain, `["H (output height)"]`},
		{"c,h,w,m,k,stride (h),stride (w)\n8,9,9,4,3,1,2", "1,8,9,9,4,3,3,1,2,0,0,1", ""},
		{"c,h,w,m,k,dtype,threads,direction\n8,9,9,4,3,amp,auto,both", plain, `dtype "amp" (1), threads "auto" (1), pass "both" (1)`},
	} {
		layers, warnings, err := readLayers(strings.NewReader(tt.text), Options{})
		if got := describe(layers); err != nil || got != tt.want || !strings.Contains(warnings, tt.warning) || (tt.warning == "") != (warnings == "") {
			t.Errorf("%q: got %s with warnings %q, %v", tt.text, got, warnings, err)
		}
	}
}

func TestARowForEachBackendReadsAsAColumnForEach(t *testing.T) {
	backends := []string{"a", "b", "c"}
	random := rand.New(rand.NewPCG(7, 8))
	samples := timedWhere(t, 100, backends, func(b string, _ conv.Shape) bool { return b == "a" || random.IntN(3) > 0 })
	text := "Shape;Algorithm;Time (us)\n"
	for _, b := range backends {
		for _, s := range samples {
			if m, _ := s.Of(b); m.Status == profile.OK {
				text += fmt.Sprintf("%v;%s;%.20f\n", s.Shape, b, m.TimeUS)
			}
		}
	}
	table := testutil.Must(ReadTable("f", strings.NewReader(text), TimingOptions{}))
	if merged, repeats := Merge(table); !reflect.DeepEqual(merged, samples) || !reflect.DeepEqual(table.Samples(), samples) || repeats != 0 {
		t.Errorf("got %s with %d repeats\nwant %s", describeTimes(merged), repeats, describeTimes(samples))
	}
}

func TestMillisecondsGiveTheSameNumbersAsMicroseconds(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	for range 20_000 {
		digits, exponent := 1+random.Int64N(1<<(1+random.IntN(45))), -random.IntN(9)
		ms, want := testutil.Must(strconv.ParseFloat(fmt.Sprint(digits, "e", exponent-3), 64)), testutil.Must(strconv.ParseFloat(fmt.Sprint(digits, "e", exponent), 64))
		if m, _ := newMeasurement("a", ms, 1e3); m.TimeUS != want {
			t.Fatalf("%v ms are %v µs, want %v", ms, m.TimeUS, want)
		}
	}
}

// timedWhere gives fuzzed shapes a random time for each backend that takes them.
func timedWhere(t *testing.T, n int, backends []string, takes func(backend string, s conv.Shape) bool) (samples []profile.Sample) {
	t.Helper()
	shapes, err := fuzzer.Shapes(3, n, fuzzer.Bounds{})
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(3, 4))
	for _, s := range shapes {
		sample := profile.Sample{Shape: s}
		for _, b := range backends {
			if takes(b, s) {
				sample.Measurements = append(sample.Measurements, profile.Measurement{Backend: b, Status: profile.OK, TimeUS: 1 + 1e3*random.Float64()})
			} else {
				sample.Measurements = append(sample.Measurements, profile.Measurement{Backend: b, Status: profile.Unsupported})
			}
		}
		samples = append(samples, sample)
	}
	return samples
}

func TestWrittenTablesReadBack(t *testing.T) {
	backends := []string{"=cmd()", "Conv<3,\"4\">", "b_ms"}
	samples := timedWhere(t, 200, backends, func(b string, s conv.Shape) bool { return b == "b_ms" || s.C%2 == 0 })
	samples[0].Network, samples[0].Count, samples[0].Default = "@net;\n1", 3, "=cmd()"
	var out strings.Builder
	if err := WriteTable(&out, profile.Profile{Backends: (&Table{Backends: backends}).InferBackends()}, samples); err != nil {
		t.Fatal(err)
	}
	if strings.Contains(out.String(), ",=cmd") {
		t.Error("a spreadsheet would run a name")
	}
	if got, _ := mustReadTimings(t, out.String()); !reflect.DeepEqual(got.Samples, samples) {
		t.Errorf("got %+v\nwant %+v", got.Samples[0], samples[0])
	}
}

func TestALowerBoundIsNotWrittenAsATime(t *testing.T) {
	table, _ := mustReadTimings(t, cleanTable)
	table.Samples[0].Measurements[0].Status = profile.LowerBound
	var out strings.Builder
	if err := WriteTable(&out, profile.Profile{Backends: table.Backends}, table.Samples); err != nil || !strings.Contains(out.String(), ",>6136.6,1234,a.x\n") {
		t.Errorf("got %s, %v", out.String(), err)
	}
}

func TestLearnedRulesFindLimitsButNotChance(t *testing.T) {
	names := []string{"all", "dense", "depthwise", "flaky"}
	random := rand.New(rand.NewPCG(5, 6))
	samples := timedWhere(t, 2000, names, func(b string, s conv.Shape) bool {
		return map[string]bool{
			"all": true, "dense": s.Groups == 1 && !s.Transposed, "depthwise": s.Groups == s.C, "flaky": random.IntN(3) > 0,
		}[b]
	})
	for i, want := range []string{"[]", "[groups==1 transposed==0]", "[cin==1]", "[]"} {
		filled, empty := cells(names[i], samples)
		if got := learnRule(nil, filled, empty); fmt.Sprint(got) != want {
			t.Errorf("%s has the rule %v, want %s", names[i], got, want)
		}
	}
}

const (
	findDBKeyA = "64-56-56-3x3-128-56-56-1-1x1-1x1-1x1-0-NCHW-FP32-F"
	findDBKeyB = "8-20-30-3x5-4-8-10-2-0x1-2x3-2x1-0-NCHW-FP32-F_g2"

	findDBFile = findDBKeyA + "=miopenConvolutionFwdAlgoGEMM:gemm,0.25,64,rocBlas,not used;Asm<3-6>:1e-1,0,x;Asm<3-6>:9,0,x;Zero:0.0,0,x\n" +
		findDBKeyA + "=gemm:5,0,x\n\n" +
		findDBKeyB + "=gemm:2,0,x\n" +
		"128-56-56-3x3-64-56-56-1-1x1-1x1-1x1-0-NCHW-FP32-B=gemm:1,0,x\n" +
		"1-4-4-4-1x1x1-1-4-4-4-1-0x0x0-1x1x1-1x1x1-0-NCDHW-FP32-F=gemm:1,0,x\n" +
		"64-56-56-3x3-128-56-56-1-1x1-1x1-1x1-0-NHWC-NHWC-NHWC-FP16-F=half:1,0,x\n" +
		"64-56-56-3x3-128-56-56-1-1x1-1x1-1x1-0-NHWC-NHWC-NHWC-FP32-F=gemm:1,0,x\n" +
		"256-1-1-7x7-1024-1-1-2-0x0-1x1-1x1-0-NCHW-FP32-F=gemm:1,0,x\n"
)

func TestFindDB(t *testing.T) {
	table, warnings := mustReadTimings(t, findDBFile)
	want := shapeA + " Asm<3-6>=100 gemm=250|n=2,c=8,h=20,w=30,m=4,kh=3,kw=5,sh=2,sw=3,pw=1,groups=2,dh=2 gemm=2000"
	if got := describeTimes(table.Samples); got != want || table.Device != "gfx90a68" || len(table.Backends) != 2 {
		t.Errorf("got %s on %s with %v\nwant %s", got, table.Device, table.Backends, want)
	}
	if want := "1 repeated, 1 backward, 1 3-D, 1 of dtype float16, 1 of layout nhwc, 1 invalid (first at line 9"; !strings.Contains(warnings, want) {
		t.Errorf("warnings = %q, want %q", warnings, want)
	}
	for want, settings := range map[string]Settings{"half=1000": {DType: "float16", Layout: "nhwc"}, "quantized=3000": {DType: "int8"}} {
		text := findDBFile + strings.Replace(findDBKeyA, "FP32", "INT8INT8INT32", 1) + "=quantized:3,0,x"
		if got := describeTimes(testutil.Must(ReadTable("f", strings.NewReader(text), TimingOptions{Settings: settings})).Samples()); got != shapeA+" "+want {
			t.Errorf("for %v, got %s", settings, got)
		}
	}
}

// fuzzTimings checks that accepted times are usable, and allowed by their inferred rules.
func fuzzTimings(f *testing.F) {
	f.Fuzz(func(t *testing.T, text string) {
		table, _, err := readTimings(text)
		if err != nil {
			return
		}
		for _, s := range table.Samples {
			for _, b := range table.Backends {
				if m, _ := s.Of(b.Name); m.Status == profile.OK && (m.TimeUS < minTimeUS || m.TimeUS > maxTimeUS || !b.Rule.Allows(s.Shape)) {
					t.Errorf("accepted %+v on %v under %v", m, s.Shape, b.Rule)
				}
			}
		}
	})
}

func FuzzTable(f *testing.F) {
	for _, text := range tableVariants() {
		f.Add(text)
	}
	fuzzTimings(f)
}

func FuzzFindDB(f *testing.F) {
	f.Add(findDBFile)
	fuzzTimings(f)
}
