package formats

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"testing"
)

// overLimit gives each format's head, and its row for c, m and h.
var overLimit = []struct {
	name, head, row string
	timings         bool
}{
	{"list", "", "1,%[1]d,%[3]d,28,%[2]d,3,3,1,1,1,1,1\n", false},
	{"python", "shapes = [\n", "    [1, %[1]d, %[3]d, 28, %[2]d, 3, 3, 1, 1, 1, 1],\n", false},
	{"keyed", "", "c=%[1]d,h=%[3]d,w=28,m=%[2]d,k=3,p=1\n", false},
	{"benchdnn", "--conv\n", "mb1ic%[1]dih%[3]doc%[2]dkh3ph1n\"net:layer%[1]d_%[2]d\"\n", false},
	{"table", "n,c,h,w,m,kh,kw,sh,sw,ph,pw,groups,dh,dw\n", "1,%[1]d,%[3]d,28,%[2]d,3,3,1,1,1,1,1,1,1\n", false},
	{"timings", "n,c,h,w,m,kh,kw,sh,sw,ph,pw,a_ms,b_ms,c_ms,default\n", "1,%[1]d,%[3]d,28,%[2]d,3,3,1,1,1,1,%[1]d.25,0.%[2]d,1.%[1]d7,a\n", true},
	{"onednn", "", "onednn_verbose,v1,primitive,exec,cpu,convolution,jit:avx2,forward_inference,src:f32:a:blocked:aBcd8b::f0 wei:f32:a:blocked:ABcd8b8a::f0 " +
		"bia:undef::undef::: dst:f32:a:blocked:aBcd8b::f0,,alg:convolution_direct,mb1_ic%[1]doc%[2]d_ih%[3]doh%[3]dkh3sh1dh0ph1_iw28ow28kw3sw1dw0pw1,0.25\n", false},
	{"miopen", "", "MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver conv -n 1 -c %[1]d -H %[3]d -W 28 -k %[2]d -y 3 -x 3 " +
		"-p 1 -q 1 -u 1 -v 1 -l 1 -j 1 -m conv -g 1 -F 1 -t 1\n", false},
	{"find-db", "", "%[1]d-%[3]d-28-3x3-%[2]d-%[3]d-28-1-1x1-1x1-1x1-0-NCHW-FP32-F=GemmFwdRest:0.%[1]d,64,miopenConvolutionFwdAlgoGEMM;ConvOclDirectFwd:1.%[2]d,0,miopenConvolutionFwdAlgoDirect\n", true},
}

// BenchmarkRefusal times the refusal of one distinct shape too many. It also
// reports the heap that the reader holds by then.
func BenchmarkRefusal(b *testing.B) {
	for _, format := range overLimit {
		b.Run(format.name, func(b *testing.B) {
			text, last := []byte(format.head), fmt.Appendf(nil, format.row, 1, 1, 99)
			for i := range maxRows {
				text = fmt.Appendf(text, format.row, 1+i%500, 1+i/500%500, 7+i/250_000)
			}
			var held uint64
			for b.Loop() {
				before := liveHeap()
				r := io.MultiReader(bytes.NewReader(text), &onRead{func() { held = liveHeap() - before }, last})
				if err := readEither(r, format.timings); !errors.Is(err, errTooManyRows) {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(held)/1e6, "MB-held")
		})
	}
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// onRead calls a function, and then gives its bytes.
type onRead struct {
	call func()
	data []byte
}

func (r *onRead) Read(p []byte) (int, error) {
	r.call()
	return copy(p, r.data), io.EOF
}
