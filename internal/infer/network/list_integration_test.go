//go:build integration

package network

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
)

// Exports must agree with PyTorch's own run, and the onnx package's light models
// with its shape inference.
func TestListedNetworks(t *testing.T) {
	var cases []struct {
		Path   string
		Inputs map[string][]int
		Layers [][5]int // n, c, m, output height, output width
	}
	if err := json.Unmarshal(runPython(t, "testdata/networks.py", t.TempDir()), &cases); err != nil || len(cases) < 20 {
		t.Fatalf("%d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		listing, err := List(testutil.Must(decode(testutil.Must(os.ReadFile(c.Path)))), c.Inputs, 0)
		got, want := map[[5]int]int{}, map[[5]int]int{}
		for _, l := range listing.Layers {
			got[[5]int{l.Shape.N, l.Shape.C, l.Shape.M, l.Shape.OutH(), l.Shape.OutW()}] += l.Count
		}
		for _, sizes := range c.Layers {
			want[sizes]++
		}
		if err != nil || !maps.Equal(got, want) || len(listing.Warnings) > 0 {
			t.Errorf("%s: %v %v %q\ngot  %v\nwant %v", filepath.Base(c.Path), err, listing.Unresolved, listing.Warnings, got, want)
		}
	}
}
