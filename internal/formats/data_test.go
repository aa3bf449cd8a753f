//go:build integration

package formats

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

func dataFile(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(testutil.DataDir(t), name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func dataLayers(t *testing.T, name string) ([]profile.Layer, string) {
	t.Helper()
	layers, warnings, err := readLayers(bytes.NewReader(dataFile(t, name)), Options{Transposed: strings.Contains(name, "deconv")})
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return layers, warnings
}

func TestExportsGiveTheRowsOfTheirTable(t *testing.T) {
	rows, _ := dataLayers(t, "timings/torch-networks.csv")
	for _, network := range []string{"resnet50", "mobilenet_v2", "shufflenet_v2_x1_0", "deeplabv3_mobilenet_v3_large"} {
		want := slices.DeleteFunc(slices.Clone(rows), func(l profile.Layer) bool { return l.Network != network })
		got, warnings := dataLayers(t, "onnx/"+network+".onnx")
		for i := range got {
			got[i].Names = nil
		}
		if describe(got) != describe(want) || warnings != "" {
			t.Errorf("%s: %s\ngot  %s\nwant %s", network, warnings, describe(got), describe(want))
		}
	}
}

func TestEveryRecordOfRealFilesIsReadOrCounted(t *testing.T) {
	for _, tt := range []struct {
		name    string
		runs    int
		skipped string
	}{
		{"benchdnn/deconv_shapes_2d", 60, ""},
		{"benchdnn/shapes_1d_wavenet", 13, ""},
		{"benchdnn/shapes_dilated", 37, "5 3-D"},
		{"benchdnn/shapes_mobilenet_dw", 9, ""},
		{"benchdnn/shapes_resnet_50", 53, ""},
		{"logs/onednn_0x.log", 4, "2 3-D, 2 backward"},
		{"logs/onednn_1x_2x.log", 8, ""},
		{"logs/onednn_3x.log", 7, "threads 120 (3), dtype bfloat16 (1)"},
		{"logs/miopendriver.log", 9, "3 backward, 1 invalid"},
	} {
		layers, warnings := dataLayers(t, tt.name)
		runs := 0
		for _, l := range layers {
			runs += l.Count
		}
		if runs != tt.runs || !strings.Contains(warnings, tt.skipped) || tt.skipped == "" && warnings != "" {
			t.Errorf("%s: %d runs and %q, want %d and %q", tt.name, runs, warnings, tt.runs, tt.skipped)
		}
	}
}

func TestARealFindDBWithOld3DKeysIsRead(t *testing.T) {
	var warnings string
	data := dataFile(t, "miopen/gfx906_60.OpenCL.fdb.txt")
	table, err := ReadTable("f", bytes.NewReader(data), TimingOptions{Warn: func(text string) { warnings += text }})
	if err != nil {
		t.Fatal(err)
	}
	if got := len(table.Samples()); got != 4949 || !strings.Contains(warnings, "11 3-D") {
		t.Errorf("%d shapes and %q, want 4949 and 11 3-D", got, warnings)
	}
}
