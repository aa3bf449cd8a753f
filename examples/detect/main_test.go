package main

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"os"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/onnxtest"
)

// lampDetector offers the box around the bright pixels twice, and an unlikely one. NonMaxSuppression drops the repeat.
func lampDetector() []byte {
	const uint8DType = 2
	op, attr := onnxtest.Op, func(name string, value int) []byte {
		return onnxtest.Message(5, onnxtest.Text(1, name), onnxtest.Varints(3, value))
	}
	model := onnxtest.Model(
		onnxtest.Declare(11, "image", uint8DType, "h w 3"), onnxtest.Output("boxes"), onnxtest.Output("scores"), onnxtest.Output("classes"),
		onnxtest.Int64s("zero", 0), onnxtest.Int64s("one", 1), onnxtest.Int64s("two", 2), onnxtest.Int64s("xy", 1, 0, 3, 2),
		onnxtest.Int64s("most", 9), onnxtest.Int64s("kinds", 1, 1, 0), onnxtest.Float32s("grey", []float32{128}),
		onnxtest.Float32s("unlikely", []float32{0, 0, 9, 9}, 1, 4), onnxtest.Float32s("odds", []float32{0.8, 0.9, 0.1}),
		op("f = Cast image", attr("to", onnxtest.Float32)), op("mean = ReduceMean f two", attr("keepdims", 0)),
		op("bright = Greater mean grey"), op("at = NonZero bright"), op("where = Cast at", attr("to", onnxtest.Float32)),
		op("low = ReduceMin where one"), op("high = ReduceMax where one"), op("ends = Concat low high", attr("axis", 0)),
		op("corners = Gather ends xy"), op("box = Transpose corners"), op("all = Concat box box unlikely", attr("axis", 0)),
		op("batch = Unsqueeze all zero"), op("row = Unsqueeze odds zero"), op("table = Unsqueeze row zero"),
		op("rows = NonMaxSuppression batch table most"), op("column = Gather rows two", attr("axis", 1)), op("kept = Squeeze column one"),
		op("boxes = Gather all kept"), op("scores = Gather odds kept"), op("classes = Gather kinds kept"))
	return append(model, onnxtest.Message(14, onnxtest.Text(1, "labels"), onnxtest.Text(2, "nothing\nlamp"))...)
}

func TestABoxIsDrawnAroundWhatIsFound(t *testing.T) {
	t.Chdir(t.TempDir())
	photo := image.NewGray(image.Rect(0, 0, 320, 200))
	draw.Draw(photo, image.Rect(160, 40, 280, 120), image.White, image.Point{}, draw.Src)
	var encoded bytes.Buffer
	if err := jpeg.Encode(&encoded, photo, nil); err != nil {
		t.Fatal(err)
	}
	for name, data := range map[string][]byte{"photo.jpg": encoded.Bytes(), "lamps.onnx": lampDetector()} {
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var out strings.Builder
	if err := run(t.Context(), &out, "lamps.onnx", "photo.jpg", "boxes.png"); err != nil || out.String() != "lamp 0.90 (160,40)-(279,119)\n" {
		t.Fatalf("got %q, %v", &out, err)
	}
	result := testutil.Must(png.Decode(bytes.NewReader(testutil.Must(os.ReadFile("boxes.png")))))
	for at, want := range map[image.Point]color.RGBA{
		{160, 80}: {0, 255, 0, 255}, {278, 80}: {0, 255, 0, 255}, {270, 40}: {0, 255, 0, 255}, {220, 118}: {0, 255, 0, 255},
		{220, 80}: {255, 255, 255, 255}, {0, 0}: {0, 0, 0, 255},
	} {
		if got := result.At(at.X, at.Y); got != want {
			t.Errorf("the pixel at %v is %v, want %v", at, got, want)
		}
	}
}
