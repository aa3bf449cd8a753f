package resolve

import (
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/kernels"
)

func TestEmbeddedModelsChooseABuiltInThatRunsTheShape(t *testing.T) {
	shapes := testutil.Must(fuzzer.Shapes(1, 2000, fuzzer.Bounds{}))
	for isa, tunedOn := range map[string]string{"avx2": "avx2", "portable": "portable", "neon": "avx2"} {
		for _, layout := range []conv.Layout{conv.NCHW, conv.NHWC} {
			m := testutil.Must(loadEmbedded(isa, layout.String()))
			info := m.Info()
			if info.Settings.Layout != layout || !strings.HasSuffix(info.Backends[0].Version, tunedOn) {
				t.Errorf("the model for %s and %v was tuned with %+v on %+v", isa, layout, info.Settings, info.Backends)
			}
			for _, s := range shapes {
				if b, ok := kernels.Lookup(m.Select(s)); !ok || !b.Rule.Allows(s) {
					t.Fatalf("%s, %v: %q cannot run %v", isa, layout, m.Select(s), s)
				}
			}
		}
	}
}

func TestTheEmbeddedInt8ModelChoosesABuiltInThatRunsTheShape(t *testing.T) {
	var depthwise, direct int
	withDotProduct := testutil.Must(restrict(int8Model(), takesBytes))
	for _, s := range testutil.Must(fuzzer.Shapes(1, 2000, testutil.Must(fuzzer.ParseBounds("transposed=0")))) {
		for _, name := range []string{int8Model().Select(s), withDotProduct.Select(s)} {
			if i := findInt8(name); i < 0 || !int8Backends[i].Rule.Allows(s) {
				t.Fatalf("%q cannot run %v", name, s)
			}
		}
		if s.Groups == s.C && s.M == s.C && s.C >= 32 {
			if depthwise++; withDotProduct.Select(s) != "int8depthwise" {
				direct++
			}
		}
	}
	if direct > depthwise/20 {
		t.Errorf("%d of %d wide depthwise layers get another backend", direct, depthwise)
	}
}
