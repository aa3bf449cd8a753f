package resolve

import (
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/kernels"
)

func TestEmbeddedModelsChooseABuiltInThatRunsTheShape(t *testing.T) {
	shapes, err := fuzzer.Shapes(1, 2000, fuzzer.Bounds{})
	if err != nil {
		t.Fatal(err)
	}
	for _, layout := range []conv.Layout{conv.NCHW, conv.NHWC} {
		m := EmbeddedModel(layout)
		if got := m.Info().Settings.Layout; got != layout {
			t.Errorf("the model for %v was trained on %v", layout, got)
		}
		for _, s := range shapes {
			if b, ok := kernels.Lookup(m.Select(s)); !ok || !b.Rule.Allows(s) {
				t.Fatalf("%v: %q cannot run %v", layout, m.Select(s), s)
			}
		}
	}
}
