//go:build integration

package kernels_test

import (
	"os"

	"github.com/convtune/convtune/internal/formats"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/kernels"
	"github.com/convtune/convtune/profile"
)

func init() {
	kernels.ReadLayers = func(path string) []profile.Layer {
		f := testutil.Must(os.Open(path))
		defer f.Close()
		return testutil.Must(testutil.Must(formats.ReadShapes(path, f, formats.Options{}))(0))
	}
}
