package main

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"os"
	"strings"
	"testing"

	"github.com/convtune/convtune/internal/testutil/onnxtest"
)

func TestTheMiddleOfThePhotoDecides(t *testing.T) {
	t.Chdir(t.TempDir())
	photo := image.NewRGBA(image.Rect(0, 0, 900, 300))
	draw.Draw(photo, photo.Bounds(), image.NewUniform(color.RGBA{255, 0, 0, 255}), image.Point{}, draw.Src)
	draw.Draw(photo, image.Rect(300, 0, 600, 300), image.NewUniform(color.RGBA{0, 128, 255, 255}), image.Point{}, draw.Src)
	var encoded bytes.Buffer
	if err := jpeg.Encode(&encoded, photo, nil); err != nil {
		t.Fatal(err)
	}
	for name, data := range map[string][]byte{
		"photo.jpg": encoded.Bytes(), "labels.txt": []byte("red\r\ngreen\r\nblue\r\n"),
		"colours.onnx": onnxtest.Model(onnxtest.Input("x", "1 3 224 224"), onnxtest.Output("y"), onnxtest.Op("y = GlobalAveragePool x")),
	} {
		if err := os.WriteFile(name, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var out strings.Builder
	err := classify(&out, "colours.onnx", "labels.txt", "photo.jpg")
	if words := strings.Fields(out.String()); err != nil || len(words) != 6 || words[1]+words[3]+words[5] != "bluegreenred" || !strings.HasPrefix(words[0], "2.6") {
		t.Errorf("got %v, %v", words, err)
	}
}
