package formats

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/profile"
)

const (
	shapeA = "1,64,56,56,128,3,3,1,1,1,1,1"
	shapeB = "2,3,224,224,64,7,7,2,2,3,3,1"

	problemA = "mb1_ic64oc128_ih56oh56kh3sh1dh0ph1_iw56ow56kw3sw1dw0pw1"
	verboseA = "dnnl_verbose,exec,cpu,convolution,jit:avx2,forward_inference,src_f32::blocked:abcd:f0,,alg:convolution_direct," + problemA + ",0.5\n"
	driverA  = "MIOpenDriver conv -n 1 -c 64 -H 56 -W 56 -k 128 -y 3 -x 3 -p 1 -q 1"
	loggedA  = "MIOpen(HIP): Command [LogCmdConvolution] ./bin/" + driverA + " -m conv -g 1 -F 1 -t 1"

	descriptorA, descriptorB = "ic64ih56oc128kh3ph1", "ic3ih224oc64kh7sh2ph3"
)

// describe prints layers as "SHAPE*COUNT NAMES", joined by bars.
func describe(layers []profile.Layer) string {
	var parts []string
	for _, l := range layers {
		part := l.Shape.String()
		if l.Count != 1 {
			part += fmt.Sprint("*", l.Count)
		}
		parts = append(parts, strings.Join(append([]string{part}, l.Names...), " "))
	}
	return strings.Join(parts, "|")
}

func readLayers(r io.Reader, opts Options) (layers []profile.Layer, warnings string, err error) {
	opts.Warn = func(text string) { warnings += text + "\n" }
	source, err := ReadShapes("f", r, opts)
	if err == nil {
		layers, err = source(0)
	}
	return layers, warnings, err
}

var shapeFiles = []struct{ name, text, want, warning string }{
	{"rows stay in order, repeats too", shapeA + "\n" + shapeB + "\r\n\n" + shapeA, shapeA + "|" + shapeB + "|" + shapeA, ""},
	{"Python list", "# N, C, H, W\nshapes = [\n  [" + shapeA + "],  # stem [sic\n  (" + shapeB + ",),\n]\n", shapeA + "|" + shapeB, ""},
	{"Python list on one line", "x: list[list[int]] = np.array([[" + shapeA + "], [" + shapeB + "]])", shapeA + "|" + shapeB, ""},
	{"a number a line", "[\n[\n" + strings.ReplaceAll(shapeA, ",", ", # c\n") + "\n],\n]", shapeA, ""},
	{"list of strings", `["` + shapeB + `", 'c=64,h=56,w=56,m=128,k=3,p=1']`, shapeB + "|" + shapeA, ""},
	{"sheet without a header", "```csv\n" + strings.ReplaceAll(shapeA, ",", ";") + ";;\n;;;\n```", shapeA, ""},
	{"NumPy's floats", "1.0e+00 6.40E+01 56.0 56 128 3 3 1 1 1 1", shapeA, ""},
	{"a command in a list's comment", "# " + driverA + "\n" + shapeB, shapeB, ""},

	{"benchdnn in a list's comments", shapeA + " # from benchdnn\n" + shapeB + "#from ./benchdnn --conv " + descriptorA, shapeA + "|" + shapeB, ""},
	{"Python list in capitals", "SHAPES=[\n[" + shapeA + "],\n]\nMORE=[(" + shapeB + ")]", shapeA + "|" + shapeB, ""},
	{"lists beside a benchdnn command", "SHAPES=[\n[" + shapeA + "],\n]\n./benchdnn " + descriptorB + "\n" + shapeA + " # benchdnn --conv", shapeA + "|" + shapeB + "|" + shapeA, ""},
	{"other literals beside a benchdnn command", "./benchdnn " + descriptorB + "\nX=np.array([[" + shapeA + "]])\ntransposed=0,c=64,h=56,w=56,m=128,k=3,p=1", shapeB + "|" + shapeA + "|" + shapeA, ""},
	{"benchdnn names and repeats", "# net\nic3ih224oc64kh7sh2ph3n\"net:a#1*4\" # x\n#ic1ih1oc1kh1\nic1id4oc1kd1", shapeB + "*4 net:a#1", "1 3-D"},
	{"benchdnn options", "--mb=1 ic64ih56\\\noc128kh3ph1 --dir=BWD_D ic1ih1oc1kh1\n--reset --batch=/etc/passwd ic3ih224oc64kh7sh2ph3", shapeA + "|" + shapeB, "1 backward, 1 --batch includes"},
	{"benchdnn deconvolution", "./benchdnn --deconv mb1ic8ih4oc2oh8kh3sh2ph1", "c=8,h=4,w=4,m=2,kh=3,kw=3,sh=2,sw=2,ph=1,pw=1,transposed=1,oph=1,opw=1", ""},

	{"benchdnn commands start afresh", "./benchdnn --deconv --mb=4 --dir=BWD_D ic1ih1oc1kh1\n./benchdnn --mb=1 " + descriptorA + " && benchdnn.exe " + descriptorB + " | tee out 2>&1", shapeA + "|" + shapeB, "1 backward"},
	{"benchdnn in a script", "#!/bin/sh\nexport KMP_AFFINITY=compact\n$ OMP_NUM_THREADS=1 numactl -C 3 ./benchdnn --conv \\\n  --mb=1 " + descriptorA + "; echo done\n" + descriptorB, shapeA + "|" + shapeB, ""},
	{"benchdnn amid other commands", "set -e\nexport x=1\ncd tests/benchdnn\n[ -x benchdnn ] || exit 1\nif [ $# -gt 0 ]; then\n  echo \"it's benchdnn now\"\nfi\nnumactl -C 0,1,2,3,4,5,6,7,8,9,10,11 \\\n  ./benchdnn \\\n  --conv \"" +
		descriptorB + "\" 2>&1\ntotal perf: min(ms):0.5 avg(ms):0.6", shapeB, ""},
	{"benchdnn continued without a space", "./benchdnn\\\n  --conv\\\n  --mb=1\\\n\tic64ih56\\\noc128kh3ph1\\", shapeA, ""},
	{"benchdnn's quotes", `./benchdnn --attr="oscale=none;post_ops='relu'" '--mb=1' ` + descriptorA + `n"a;b*2" "` + descriptorA + `n\"c\""`, shapeA + "*2 a;b|" + shapeA + " c", ""},
	{"benchdnn's variables", "for d in " + descriptorA + "; do ./benchdnn $d " + descriptorB + "; done\nsh -c './benchdnn --mb=4 " + descriptorA + "'", shapeB, "2 outside a plain benchdnn command, 1 with shell variables"},
	{"threads of one command", "OMP_NUM_THREADS=4 ./benchdnn " + descriptorB + "\nOMP_NUM_THREADS=$(nproc) make\n./benchdnn " + descriptorB, shapeB + "|" + shapeB, "for threads 4 (1)."},
	{"threads exported", "export OMP_NUM_THREADS=4\nOMP_NUM_THREADS=2 ./benchdnn " + descriptorB + "; ./benchdnn " + descriptorB + "\nunset OMP_NUM_THREADS\n./benchdnn " + descriptorB,
		shapeB + "|" + shapeB + "|" + shapeB, "for threads 2 (1), threads 4 (1)."},
	{"benchdnn's attributes", "--attr-fpmath=strict,bf16:true --ctx-exe=8:auto,auto " + descriptorB + " --engine=gpu:1 --reset " + descriptorB, shapeB + "|" + shapeB, "for threads 8 (1), dtype bfloat16 (1), device gpu (1)."},
	{"benchdnn beside MIOpenDriver", "./benchdnn " + descriptorB + "\n" + driverA, shapeA, "only the MIOpenDriver commands"},
	{"benchdnn's verbose log", "ONEDNN_VERBOSE=1 ./benchdnn " + descriptorB + "\n" + verboseA + verboseA, shapeA + "*2", ""},
	{"benchdnn's settings", "OMP_NUM_THREADS=4 benchdnn --dt=f32,u8:s8:u8 " + descriptorB + " --cfg=bf16bf16f32 " + descriptorB, shapeB + "|" + shapeB, "threads 4 (2), dtype uint8 (1), dtype bfloat16 (1)"},
	{"benchdnn's other drivers", "benchdnn --pool mb1ic8ih8oh4kh2sh2\nbenchdnn --conv " + descriptorB, shapeB, "1 of other drivers"},
	{"benchdnn option continued", "--attr-post-ops=relu, \\\n   tanh\n--mb=1, \\\n 0 \\\n" + descriptorB, strings.Replace(shapeB, "2", "1", 1) + "|" + shapeB, ""},
	{"benchdnn depth of 1", "mb1_ic64oc128_id1od1kd1sd1dd0pd0_ih56oh56kh3sh1dh0ph1_iw56ow56kw3sw1dw0pw1\nic1oc1id1kd1pd1ih4kh1iw4kw1", shapeA, "1 3-D"},
	{"benchdnn output", "$ ./benchdnn --batch=in\nOutput template: perf,%engine%,%prb%\n0:PASSED __REPRO: --conv " + descriptorB +
		"\nperf,cpu,jit:avx2,\"a*2\",--conv --mode=P --dir=FWD_I " + descriptorB + "n\"a*2\",0.03,0\nperf,cpu,x,,--conv --dir=BWD_W " + descriptorB + ",1\ntests:1 passed:1", shapeB + "*2 a", "1 backward"},
	{"benchdnn output with unquoted names", "perf,cpu,jit,Stem/a-1*2,--conv " + descriptorB + "nStem/a-1*2,0.03\nperf,cpu,jit,pool,--conv " + descriptorB + "npool,1\nperf,cpu,jit,mb1ic3,--conv " + descriptorB + "nmb1ic3,1",
		shapeB + "*2 Stem/a-1|" + shapeB + " pool|" + shapeB + " mb1ic3", ""},
	{"benchdnn output indented or timestamped", "    perf,cpu,jit,,--conv " + descriptorB + ",1\n[12:00:01] perf,cpu,jit,,--conv --mb=1 " + descriptorA + ",1\ntotal perf: min(ms):1", shapeB + "|" + shapeA, ""},
	{"benchdnn's custom template", "Template entries: perf,%engine%,%dir%,%sdt%,%desc%\nperf,engine,dir,sdt,desc\nperf,cpu,BWD_D,f32," + descriptorA + ",1\nperf,pool,mb1ic8ih8oh4kh2sh2,1\nperf,gpu," + descriptorB + ",FWD_I,f16:f16:f32,f32",
		shapeB, "1 backward, 1 of other drivers\nf: some records are for device gpu (1), dtype float16 (1)."},
	{"benchdnn statuses", "0:PASSED __REPRO: --conv " + descriptorB + "\n1:SKIPPED (Case not supported) (3 ms) __REPRO: --conv --mb=1 " + descriptorA, shapeB + "|" + shapeA, ""},

	{"table with explained titles", "W,H,C,N,K,S (Filter width),R (Filter height),pad_w,pad_h,Horizontal stride,Vertical stride,Forward (msec),P,Q\n40,20,8,2,16,5,3,2,1,2,1,0.31,20,20", "2,8,20,40,16,3,5,1,2,1,2,1", ""},
	{"table with a row for each backend", "shape;algo;time_ms\n" + shapeA + ";a;1\n" + shapeA + ";b;2", shapeA, ""},
	{"table with settings", "shape;dtype;nthr;dir\n" + shapeA + ";torch.half;4;fwd\n" + shapeB + ";fp32;1;wgrad", shapeA, "dtype float16 (1), threads 4 (1)"},
	{"table with ONNX's titles", "c,h,w,m,kernel_shape,strides,pads,dilations,group\n64,56,56,128,3,1,1,1,1", shapeA, ""},
	{"table with common titles", "Layer,In Channels,out_channels,Height,Width,kernel_size,padding,repeats\nc1,64,128,56,56,\"(3, 3)\",1,2", shapeA + "*2 c1", ""},
	{"table in cuDNN's letters", "N,C,H,W,K,R,S,pad_h,pad_w\n1,64,56,56,128,3,3,1,1", shapeA, ""},
	{"table of literals", "shape,note\n\"" + shapeA + "\",x", shapeA, `ignoring the columns ["note"]`},
	{"Markdown table", "| c | h | w | m | k | p |\n|--|--|--|--|--|--|\n| 64 | 56 | 56 | 128 | 3x3 | 1 |", shapeA, ""},

	{"oneDNN 0.x with a decimal comma", "mkldnn_verbose,exec,convolution,gemm:blas,forward_training,fsrc:nchw,alg:convolution_direct," + strings.Replace(problemA, "_", "_g1", 1) + ",9,47", shapeA, ""},
	{"oneDNN 3.6 in backticks", "`onednn_verbose,v1,17.5,primitive" + verboseA[len("dnnl_verbose"):len(verboseA)-1] + "`", shapeA, ""},
	{"only runs of convolutions count", verboseA + strings.Replace(verboseA, "exec", "create:cache_miss", 1) + strings.Replace(verboseA, "convolution", "pooling", 1) + verboseA, shapeA + "*2", ""},
	{"oneDNN after long output", strings.Repeat("epoch [1\n", 2*headLines) + verboseA, shapeA, ""},
	{"oneDNN after a model's summary", "layer | kernel | stride | padding\n" + verboseA, shapeA, ""},
	{"oneDNN records run together", strings.TrimSpace(verboseA) + verboseA, shapeA + "*2", ""},
	{"oneDNN record wrapped", strings.Replace(verboseA, ",alg", ",\n    alg", 1), shapeA, ""},
	{"oneDNN records skipped", strings.Replace(verboseA, "forward_inference", "backward_data", 1) + strings.Replace(verboseA, "_ih", "_id4od4kd1sd1dd0pd0_ih", 1) +
		verboseA + verboseA[:strings.Index(verboseA, "_iw")], shapeA, "1 backward, 1 3-D, 1 truncated"},

	{"oneDNN's math mode", strings.Replace(verboseA, ",,", ",attr-scratchpad:user attr-fpmath:bf16 ,", 1), shapeA, "dtype bfloat16 (1)"},
	{"oneDNN's settings", "onednn_verbose,info,cpu,runtime:OpenMP,nthr:8\n" + strings.Replace(verboseA, "src_f32", "src:bf16", 1), shapeA, "dtype bfloat16 (1), threads 8 (1)"},

	{"MIOpen's logger truncated", loggedA + "\n" + loggedA[:strings.Index(loggedA, "8 -y")] + "\n" + loggedA[:strings.Index(loggedA, " -F")], shapeA, "2 truncated"},
	{"MIOpen's search and echo are no runs", "$ ./bin/" + driverA + "\n" + driverA + "\n" + strings.Replace(loggedA, "Cmd", "CmdFind", 1) + "\n" + loggedA + "\n" + loggedA, shapeA + "*2", ""},
	{"MIOpen's echo cancels its command once", "./" + driverA + "\n./" + driverA + " -t 1\n" + driverA + "\n" + driverA + " -t 1\n" + driverA, shapeA + "*3", ""},
	{"MIOpen's other commands are no echoes", "./" + driverA + "\n" + driverA + " -V 0\n" + strings.Replace(driverA, "conv", "convfp16", 1), shapeA + "*3", "dtype float16 (1)"},
	{"MIOpen's logger stands for one dtype", loggedA + "\n./" + strings.Replace(driverA, "conv", "convfp16", 1), shapeA + "*2", "dtype float16 (1)"},
	{"MIOpenDriver with other spaces", strings.ReplaceAll(driverA, " ", "\u00a0") + "\n" + strings.Replace(driverA, " ", "\u202f", 1) + "\n" + strings.Replace(driverA, " ", "\xa0", 1), shapeA + "*3", ""},
	{"MIOpenDriver with other dashes", driverA + "\n" + strings.ReplaceAll(driverA, "-", "–") + "\n" + driverA + " –u 2", shapeA, `2 invalid (first at line 2: "–n" is not a flag)`},
	{"MIOpenDriver continued without a space", strings.NewReplacer("conv ", "conv\\\n  ", " -k", "\\\n  -k").Replace(driverA), shapeA, ""},
	{"MIOpen's search alone", strings.Replace(loggedA, "Cmd", "CmdFind", 1), shapeA, ""},
	{"MIOpen's logger on grouped transposed", strings.Replace(loggedA, "conv -g 1", "trans -g 4", 1), "c=64,h=56,w=56,m=512,kh=3,kw=3,ph=1,pw=1,groups=4,transposed=1", ""},
	{"MIOpenDriver without its name", strings.Replace(driverA, "MIOpenDriver conv", "convbfp16", 1), shapeA, "dtype bfloat16 (1)"},
	{"MIOpenDriver depth of 1", driverA + " --spatial_dim 3 --in_d 1 --fil_d 1", shapeA, ""},
	{"find-db with old and new 3-D keys", "256-14-14-4-1x1x1-64-14-14-4-4-0x0-1x1x1-1x1x1-0-NCHW-FP32-B=A:1,0,x\n8-4-9-9-1x1x1-8-4-9-9-1-0x0x0-1x1x1-1x1x1-0-NCDHW-FP32-F=A:1,0,x\n" +
		"64-56-56-3x3-128-56-56-1-1x1-1x1-1x1-0-NCHW-FP32-F=A:1,0,x", shapeA, "2 3-D"},
	{"find-db of any dtype", "64-56-56-3x3-128-56-56-1-1x1-1x1-1x1-0-NHWC-NHWC-NHWC-FP16-F=A:1,0,x\n64-56-56-3x3-128-56-56-1-1x1-1x1-1x1-0-NCHW-INT8INT8INT32-F=A:1,0,x", shapeA, "dtype float16 (1), layout nhwc (1), dtype int8 (1)"},
	{"MIOpenDriver's defaults", "$ ./bin/MIOpenDriver conv -w 1 -S -1", "100,3,32,32,32,3,3,1,1,0,0,1", ""},
	{"MIOpenDriver as a Python list", "['" + strings.ReplaceAll(driverA, " ", "', '") + "']", shapeA, ""},
	{"MIOpenDriver continued and chained", strings.Replace(driverA, "-k", "\\\n  -k", 1) + " && " + driverA + " | tail -n 3", shapeA + "*2", ""},
	{"MIOpenDriver same padding", driverA + " -p 0 -q 9 --pad_mode same --conv_stride_d 0", shapeA, ""},
	{"MIOpenDriver transposed", driverA + " -u 2 -Y 1 -m trans", "c=64,h=56,w=56,m=128,kh=3,kw=3,sh=2,ph=1,pw=1,transposed=1,oph=1", ""},
	{"MIOpenDriver skipped", driverA + " -F 3\n" + driverA + " -F 6\n" + driverA + " -_ 3\n" + driverA + " –u 2 -v 2", shapeA, `1 backward, 1 3-D, 1 invalid (first at line 4: "–u" is not a flag)`},
	{"find-db", "64-56-56-3x3-128-56-56-1-1x1-1x1-1x1-0-NCHW-FP32-F=A:1,0,x", shapeA, ""},
}

func TestReadShapes(t *testing.T) {
	for _, tt := range shapeFiles {
		t.Run(tt.name, func(t *testing.T) {
			layers, warnings, err := readLayers(iotest.OneByteReader(strings.NewReader(tt.text)), Options{})
			if got := describe(layers); err != nil || got != tt.want {
				t.Errorf("got %s, %v; want %s", got, err, tt.want)
			}
			if !strings.Contains(warnings, tt.warning) || tt.warning == "" && warnings != "" {
				t.Errorf("warnings = %q, want %q", warnings, tt.warning)
			}
		})
	}
}

func TestBenchdnnIsFoundHoweverItIsRun(t *testing.T) {
	for _, program := range []string{
		"$BENCHDNN", `"${BENCHDNN}"`, "%BENCHDNN%", "$BIN", `"/my tools/benchdnn"`, `C:\dnn\benchdnn.exe`, "./benchdnn_v3", "cd D;./benchdnn", "(cd D&&./benchdnn",
		"$(dirname $0)/benchdnn", "t=$(./benchdnn", "A=1 B=2 benchdnn", "root@host:/# ./benchdnn", "[me@host dnn]$ taskset -c $CPUS ./benchdnn", "./benchdnn\u00a0",
	} {
		for _, start := range []string{"", "./benchdnn --deconv\n" + strings.Repeat("\n", headLines)} {
			layers, warnings, err := readLayers(strings.NewReader(start+program+" --conv --mb=1 "+descriptorA), Options{})
			if got := describe(layers); got != shapeA || warnings != "" || err != nil {
				t.Errorf("%s: got %s, %q, %v", program, got, warnings, err)
			}
		}
	}
}

func TestReadShapesNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "f: the file is empty",
		"# nothing":                          "found no forward",
		shapeA + "\n1,2,3":                   "f: line 2: invalid shape: the list has 3 numbers",
		"[\n[1,2,\n3]]":                      "line 2: invalid shape",
		"[\n[" + shapeA + "]":                "line 1: a bracket is never closed",
		shapeA + "]":                         "line 1: ] closes no bracket",
		shapeA[1:]:                           "line 1: the row's first cell has no number",
		"#REF!" + shapeA[1:]:                 "line 1: the row's first cell has no number",
		"net:resnet50\n" + shapeA:            "line 1: invalid shape",
		"c=8,h=8,w=8,m=8,z=3":                `line 1: invalid shape: unknown field "z"`,
		shapeA + "\n{\"c\": 1}":              "line 2: a JSON object",
		"c,h,w,m,k,P,Q\n1,8,8,1,3,1,1":       "P and Q give the output as 1x1, but the other columns make it 6x6",
		"c,h,w,m,k,conv stride\n1,8,8,1,3,2": `column "conv stride" seems to be part of the shape`,
		"c,h,w,m,k\n1,8,8,1,3" + strings.Repeat(",", maxCells): "line 2: a row may have at most 16384 cells",
		"ic1id4oc1kd1":                      "records skipped: 1 3-D",
		"--mb=1,x ic1ih1oc1kh1":             "--mb is",
		"benchdnn --mode=P\\\nic1ih1oc1kh1": "line 2: \"--mode=Pic1ih1oc1kh1\" has no space",
		"set -e\nbenchdnn --conv x1":        `line 2: invalid shape: "x1"`,
		`ic1ih1oc1kh1n"a",BWD_D,0.5`:        `start its template with "perf,"`,
		"PK\x03\x04":                        "zip archive",
		"\x7fELF\x02\x00\x00\x00":           "binary",
		"\x08\x07\x3a\x05":                  "cannot read the ONNX model: it is truncated",
		strings.Repeat("[", 1000):           "nest",
		"c,h,w,m\n1,1,1,1":                  "line 1: the header has no column kh",
		"c,h,w,m,k,kh\n":                    `columns "k" and "kh" both give kh`,
		"c,h,w,m,k\n1,8,8,1,3.5\n":          `line 2: k is "3.5", but must be a whole number`,
	} {
		if _, _, err := readLayers(strings.NewReader(text), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: error = %v, want %q", text, err, want)
		}
	}
}

func TestAnUnknownFormatIsCalledThat(t *testing.T) {
	for _, text := range []string{
		"7767517\n2 2\nInput in 0 1 in 0=48 1=48 2=3\n",
		"ResNet(\n  (conv1): Conv2d(3, 64, kernel_size=(7, 7), stride=(2, 2), padding=(3, 3), bias=False)\n)",
		"[net]\nbatch=1\n\n[convolutional]\nfilters=32\nsize=3",
		"name: \"x\"\nlayer {\n type: \"Convolution\"\n}",
		"{\"layers\": []}", "<?xml version=\"1.0\"?>\n<net/>", "first,second,third\n1,2,3", "other.csv", "epoch 1: loss 0.3]",
		"\x1c\x00\x00\x00TFL3", "PK\x03\x04",
	} {
		_, _, err := readLayers(strings.NewReader(text), Options{})
		if got := fmt.Sprint(err); !strings.Contains(got, "not recognised") || !strings.Contains(got, shapeFormats) {
			t.Errorf("%.30q: error = %v", text, err)
		}
		if _, _, err := readTimings(text); !strings.Contains(fmt.Sprint(err), timingFormats) {
			t.Errorf("%.30q as timings: error = %v", text, err)
		}
	}
}

// endless repeats its text for ever.
type endless string

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

func TestAnEndlessLineIsRefused(t *testing.T) {
	_, _, err := readLayers(endless(strings.Repeat("1,", 1<<22)), Options{})
	if err == nil || !strings.Contains(err.Error(), "line 1: a line may have at most 16 MiB") {
		t.Errorf("error = %v", err)
	}
}

func TestFuzzedShapesSurviveAnyListStyle(t *testing.T) {
	shapes, err := fuzzer.Shapes(1, 300, fuzzer.Bounds{})
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	styles := []string{"%s\n", "[%s],\r\n", "(%s,) # [\r", "'%s', ", "[[%s]]"}
	var text strings.Builder
	var want []profile.Layer
	for _, s := range shapes {
		fmt.Fprintf(&text, styles[random.IntN(len(styles))], s)
		want = append(want, profile.Layer{Shape: s, Count: 1})
	}
	got, _, err := readLayers(strings.NewReader(text.String()), Options{})
	if err != nil || describe(got) != describe(want) {
		t.Errorf("the %d shapes came back as %d others: %v", len(want), len(got), err)
	}
}

func TestDistinctMergesWithoutChangingItsInput(t *testing.T) {
	layers, _, err := readLayers(strings.NewReader("ic1ih1oc1kh1n\"x:a*2\"\nic2ih1oc1kh1n\"x:b\"\nic1ih1oc1kh1n\"y:c\""), Options{})
	if err != nil {
		t.Fatal(err)
	}
	before, got := describe(layers), Distinct(layers)
	if len(got) != 2 || got[0].Count != 3 || !slices.Equal(got[0].Names, []string{"x:a", "y:c"}) || got[0].Network != "" || got[1].Network != "x" {
		t.Errorf("got %+v", got)
	}
	if describe(layers) != before {
		t.Error("the input changed")
	}
}

// fuzzShapes checks that what a reader accepts is valid. The prefix steers the
// input to one reader.
func fuzzShapes(f *testing.F, prefix string) {
	for _, tt := range shapeFiles {
		f.Add(tt.text[max(len(tt.text)-500, 0):])
	}
	f.Fuzz(func(t *testing.T, text string) {
		layers, _, err := readLayers(strings.NewReader(prefix+text), Options{})
		if err != nil {
			return
		}
		if len(layers) == 0 {
			t.Error("neither layers nor an error")
		}
		for _, l := range layers {
			if s, err := l.Shape.Normalize(); err != nil || s != l.Shape || l.Count < 1 {
				t.Errorf("accepted %+v: %v", l, err)
			}
		}
	})
}

func FuzzList(f *testing.F)         { fuzzShapes(f, "") }
func FuzzBenchdnn(f *testing.F)     { fuzzShapes(f, "--conv ") }
func FuzzScript(f *testing.F)       { fuzzShapes(f, "./benchdnn --conv ") }
func FuzzOneDNN(f *testing.F)       { fuzzShapes(f, "dnnl_verbose,exec,convolution,") }
func FuzzMIOpenDriver(f *testing.F) { fuzzShapes(f, "MIOpenDriver conv -t 1 ") }

func TestBackwardRecordsAreReadUnderTheirPass(t *testing.T) {
	const keyA, keyB = "128-56-56-3x3-64-56-56-1-1x1-1x1-1x1-0-NCHW-FP32-", "64-112-112-7x7-3-224-224-2-3x3-2x2-1x1-0-NCHW-FP32-"
	problemB := "mb2_ic3oc64_ih224oh112kh7sh2dh0ph3_iw224ow112kw7sw2dw0pw3"
	for _, text := range []string{
		verboseA + strings.Replace(verboseA, "forward_inference", "backward_data", 1) + strings.NewReplacer("forward_inference", "backward_weights", problemA, problemB).Replace(verboseA),
		driverA + " -F 3\nMIOpenDriver conv -n 2 -c 3 -H 224 -W 224 -k 64 -y 7 -x 7 -p 3 -q 3 -u 2 -v 2 -F 4",
		"--dir=FWD_B,BWD_D " + problemA + " --dir=BWD_WB " + problemB,
		"perf,cpu,x,,--conv " + problemB + ",1\nperf,cpu,x,,--conv --dir=BWD_D " + problemA + ",1\nperf,cpu,x,,--conv --dir=BWD_W " + problemB + ",1",
		keyA + "B=A:1,0,x\n" + keyB + "W=A:1,0,x",
		"shape;direction\n" + shapeA + ";dgrad\n" + shapeB + ";wgrad",
	} {
		for pass, want := range map[string]string{backwardData: shapeA, backwardWeights: shapeB} {
			if layers, _, err := readLayers(strings.NewReader(text), Options{Settings: Settings{Pass: pass}}); err != nil || describe(layers) != want {
				t.Errorf("%s of %.50q: got %s, %v", pass, text, describe(layers), err)
			}
		}
	}
}
