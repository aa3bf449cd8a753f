package convtune_test

import (
	"context"
	_ "embed"
	"fmt"
	"log"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/model"
)

// This sums each 2×2 window of a 3×3 image, and adds 100.
func ExampleNewConv() {
	s, err := conv.Parse("c=1,h=3,w=3,m=1,k=2")
	if err != nil {
		log.Fatal(err)
	}
	c, err := convtune.NewConv(s, []float32{1, 1, 1, 1}, []float32{100})
	if err != nil {
		log.Fatal(err)
	}
	dst := make([]float32, s.OutputLen())
	if err := c.Run(dst, []float32{1, 2, 3, 4, 5, 6, 7, 8, 9}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(dst)
	// Output: [112 116 124 128]
}

// This turns two RGB pixels, stored channels last, into grey.
func ExampleWithLayout() {
	s := conv.Shape{C: 3, H: 1, W: 2, M: 1, KH: 1, KW: 1} // the other fields take their defaults
	c, err := convtune.NewConv(s, []float32{0.25, 0.5, 0.25}, nil, convtune.WithLayout(conv.NHWC))
	if err != nil {
		log.Fatal(err)
	}
	grey := make([]float32, s.OutputLen())
	if err := c.Run(grey, []float32{200, 0, 0, 0, 200, 0}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(grey)
	// Output: [50 100]
}

func ExampleWithBackend() {
	s, err := conv.Parse("1,64,56,56,128,3,3,1,1,1,1,1")
	if err != nil {
		log.Fatal(err)
	}
	weights := make([]float32, s.WeightLen())
	c, err := convtune.NewConv(s, weights, nil, convtune.WithBackend("winograd"), convtune.WithThreads(2))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.Backend())
	// Output: winograd
}

// modelJSON is a file from `convtune export --format json`.
//
//go:embed model/testdata/format1.json
var modelJSON []byte

// This ships a tuned model inside the program.
func ExampleWithModel() {
	m, err := model.Parse(modelJSON)
	if err != nil {
		log.Fatal(err)
	}
	s := conv.Shape{C: 16, H: 8, W: 8, M: 16, KH: 3, KW: 3}
	c, err := convtune.NewConv(s, make([]float32, s.WeightLen()), nil, convtune.WithModel(m))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.Backend())
	// Output: winograd
}

// This needs a running `convtune serve`.
func ExampleNewClient() {
	client, err := convtune.NewClient(context.Background(), convtune.ClientConfig{URL: "http://127.0.0.1:8080"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	s, err := conv.Parse("1,64,56,56,128,3,3,1,1,1,1,1")
	if err != nil {
		log.Fatal(err)
	}
	c, err := convtune.NewConv(s, make([]float32, s.WeightLen()), nil, convtune.WithClient(client))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(c.Backend())
}
