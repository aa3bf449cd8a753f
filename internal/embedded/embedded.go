// Package embedded holds the models that answer when nothing has been tuned:
// one for each layout, trained on the built-in backends.
package embedded

import (
	_ "embed"
	"sync"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/model"
)

var (
	//go:embed nchw.json
	nchwFile []byte
	//go:embed nhwc.json
	nhwcFile []byte

	nchw, nhwc = parseOnce(nchwFile), parseOnce(nhwcFile)
)

// Model returns the embedded model for a layout.
func Model(layout conv.Layout) *model.Model {
	if layout == conv.NHWC {
		return nhwc()
	}
	return nchw()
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
