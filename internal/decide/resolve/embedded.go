package resolve

import (
	"embed"
	"sync"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/workload"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/model"
)

// embeddedFiles are named after an instruction set and a layout, or int8.
//
//go:embed embedded
var embeddedFiles embed.FS

var nchwModel, nhwcModel, int8Model = loadOnce("nchw"), loadOnce("nhwc"), loadOnce("int8")

// EmbeddedModel returns the model of the built-in backends that answers for a
// layout when nothing has been tuned.
func EmbeddedModel(layout conv.Layout) *model.Model {
	if layout == conv.NHWC {
		return nhwcModel()
	}
	return nchwModel()
}

// EmbeddedFor returns the embedded model of a workload, or nil if it has none.
func EmbeddedFor(w workload.Workload, layout conv.Layout) *model.Model {
	if w.IsDefault() {
		return EmbeddedModel(layout)
	}
	dtype := w.DType
	if w.DType = ""; dtype == workload.Int8 && w.IsDefault() {
		return embeddedInt8Model()
	}
	return nil
}

func loadOnce(kind string) func() *model.Model {
	return sync.OnceValue(func() *model.Model {
		isa, _ := kernels.InstructionSet() // if there is none, preparing a backend says so
		m, err := loadEmbedded(isa, kind)
		if err != nil {
			panic("embedded: " + err.Error()) // a broken build, which the tests catch
		}
		return m
	})
}

// loadEmbedded gives an instruction set that has no model of its own that of AVX2.
func loadEmbedded(isa, kind string) (*model.Model, error) {
	file, err := embeddedFiles.ReadFile("embedded/" + isa + "-" + kind + ".json")
	switch {
	case err == nil:
		return model.Parse(file)
	case isa != "avx2":
		return loadEmbedded("avx2", kind)
	}
	return nil, err
}
