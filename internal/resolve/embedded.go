package resolve

import (
	_ "embed"
	"sync"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/model"
)

var (
	//go:embed embedded/nchw.json
	nchwFile []byte
	//go:embed embedded/nhwc.json
	nhwcFile []byte

	nchwModel, nhwcModel = parseOnce(nchwFile), parseOnce(nhwcFile)
)

// EmbeddedModel returns the model of the built-in backends that answers for a
// layout when nothing has been tuned.
func EmbeddedModel(layout conv.Layout) *model.Model {
	if layout == conv.NHWC {
		return nhwcModel()
	}
	return nchwModel()
}

func parseOnce(file []byte) func() *model.Model {
	return sync.OnceValue(func() *model.Model {
		m, err := model.Parse(file)
		if err != nil {
			panic("embedded: " + err.Error()) // a broken build, which the tests catch
		}
		return m
	})
}
