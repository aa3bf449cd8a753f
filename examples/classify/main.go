// Classify prints the five likeliest classes of a JPEG, by an ImageNet classifier.
//
//	classify MODEL.onnx LABELS.txt PHOTO.jpg
package main

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"io"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/image/draw"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/onnx"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: classify MODEL.onnx LABELS.txt PHOTO.jpg")
	}
	if err := classify(os.Stdout, os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func classify(w io.Writer, modelFile, labelsFile, photoFile string) error {
	m, err := onnx.Load(modelFile, convtune.WithThreads(runtime.NumCPU()))
	if err != nil {
		return err
	}
	if len(m.Inputs()) != 1 || len(m.Outputs()) != 1 {
		return errors.New("a classifier has one input and one output")
	}
	pixels, err := readPhoto(photoFile)
	if err != nil {
		return err
	}
	out, err := m.Run(map[string]onnx.Tensor{m.Inputs()[0].Name: pixels})
	if err != nil {
		return err
	}
	return printBest(w, out[m.Outputs()[0].Name].Float32, labelsFile)
}

// readPhoto prepares a photo as torchvision does: its middle, at 224×224, normalised.
func readPhoto(path string) (onnx.Tensor, error) {
	file, err := os.Open(path)
	if err != nil {
		return onnx.Tensor{}, err
	}
	defer file.Close()
	photo, err := jpeg.Decode(file)
	if err != nil {
		return onnx.Tensor{}, fmt.Errorf("%s: %w", path, err)
	}
	const side = 224
	size := photo.Bounds().Size()
	crop := max(min(size.X, size.Y)*side/256, 1)
	middle := image.Rect(0, 0, crop, crop).Add(size.Sub(image.Pt(crop, crop)).Div(2))
	small := image.NewRGBA(image.Rect(0, 0, side, side))
	draw.BiLinear.Scale(small, small.Bounds(), photo, middle, draw.Src, nil)

	mean, deviation := [3]float32{0.485, 0.456, 0.406}, [3]float32{0.229, 0.224, 0.225}
	t := onnx.Tensor{Shape: []int{1, 3, side, side}}
	for colour := range 3 {
		for pixel := range slices.Chunk(small.Pix, 4) {
			t.Float32 = append(t.Float32, (float32(pixel[colour])/255-mean[colour])/deviation[colour])
		}
	}
	return t, nil
}

func printBest(w io.Writer, scores []float32, labelsFile string) error {
	text, err := os.ReadFile(labelsFile)
	if err != nil {
		return err
	}
	labels := slices.Collect(strings.Lines(strings.TrimSpace(string(text))))
	if len(labels) != len(scores) {
		return fmt.Errorf("%s has %d lines, but the model has %d classes", labelsFile, len(labels), len(scores))
	}
	classes := make([]int, len(scores))
	for i := range classes {
		classes[i] = i
	}
	slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	for _, class := range classes[:min(5, len(classes))] {
		fmt.Fprintf(w, "%6.2f  %s\n", scores[class], strings.TrimSpace(labels[class]))
	}
	return nil
}
