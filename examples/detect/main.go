// Detect finds objects in a JPEG, and writes the picture with a box around each.
// docs/walkthroughs/classify.md shows how to export its model.
//
//	detect MODEL.onnx PHOTO.jpg BOXES.png
package main

import (
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/image/font"
	"golang.org/x/image/font/basicfont"
	"golang.org/x/image/math/fixed"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/onnx"
)

const leastScore = 0.5

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 || !strings.HasSuffix(os.Args[3], ".png") {
		log.Fatal("usage: detect MODEL.onnx PHOTO.jpg BOXES.png")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, os.Stdout, os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, w io.Writer, modelFile, photoFile, resultFile string) error {
	m, err := onnx.Load(modelFile, convtune.WithThreads(runtime.NumCPU()))
	if err != nil {
		return err
	}
	photo, err := readPhoto(photoFile)
	if err != nil {
		return err
	}
	objects, err := detect(ctx, m, photo)
	if err != nil {
		return err
	}
	for _, o := range objects {
		fmt.Fprintln(w, o.caption, o.box)
		o.draw(photo)
	}
	file, err := os.Create(resultFile)
	if err != nil {
		return err
	}
	return errors.Join(png.Encode(file, photo), file.Close())
}

func readPhoto(path string) (*image.RGBA, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	decoded, err := jpeg.Decode(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	photo := image.NewRGBA(decoded.Bounds())
	draw.Draw(photo, photo.Bounds(), decoded, image.Point{}, draw.Src)
	return photo, nil
}

type object struct {
	box     image.Rectangle
	caption string
}

// detect gives the model the photo's bytes, at its own size. How many boxes come back depends on the photo.
func detect(ctx context.Context, m *onnx.Model, photo *image.RGBA) (objects []object, err error) {
	pixels := onnx.Tensor{Shape: []int{photo.Rect.Dy(), photo.Rect.Dx(), 3}}
	for pixel := range slices.Chunk(photo.Pix, 4) {
		pixels.Uint8 = append(pixels.Uint8, pixel[:3]...)
	}
	out, err := m.RunContext(ctx, map[string]onnx.Tensor{"image": pixels})
	if err != nil {
		return nil, err
	}
	boxes, scores, classes := out["boxes"].Float32, out["scores"].Float32, out["classes"].Int64
	if scores == nil || len(boxes) != 4*len(scores) || len(classes) != len(scores) {
		return nil, fmt.Errorf("the outputs must be boxes, scores and classes, but are %v", m.Outputs())
	}
	labels := strings.Split(m.Metadata()["labels"], "\n")
	for i, score := range scores {
		if score < leastScore {
			continue
		}
		label, b := fmt.Sprint("class ", classes[i]), boxes[4*i:]
		if class := uint64(classes[i]); class < uint64(len(labels)) && labels[class] != "" {
			label = labels[class]
		}
		objects = append(objects, object{image.Rect(int(b[0]), int(b[1]), int(b[2]), int(b[3])), fmt.Sprintf("%s %.2f", label, score)})
	}
	return objects, nil
}

func (o object) draw(photo *image.RGBA) {
	fill := func(x0, y0, x1, y1 int) {
		draw.Draw(photo, image.Rect(x0, y0, x1, y1), image.NewUniform(color.RGBA{G: 255, A: 255}), image.Point{}, draw.Src)
	}
	from, to, line := o.box.Min, o.box.Max, 2+photo.Rect.Dx()/1000
	fill(from.X, from.Y, to.X, from.Y+line)
	fill(from.X, to.Y-line, to.X, to.Y)
	fill(from.X, from.Y, from.X+line, to.Y)
	fill(to.X-line, from.Y, to.X, to.Y)

	face := basicfont.Face7x13
	pen := font.Drawer{Dst: photo, Src: image.Black, Face: face, Dot: fixed.P(from.X+line, from.Y+face.Ascent)}
	fill(from.X, from.Y, from.X+2*line+pen.MeasureString(o.caption).Ceil(), from.Y+face.Height)
	pen.DrawString(o.caption)
}
