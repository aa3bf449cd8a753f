package convtune_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/kernels"
)

func TestALayerExtendsTheTensorThatItReads(t *testing.T) {
	// Two pixels of four channels. The layer reads the first two and writes the third.
	tensor := []float32{1, 2, 0, 7, 3, -9, 0, 7}
	c := testutil.Must(convtune.NewConv(conv.Shape{C: 2, H: 1, W: 2, M: 1, KH: 1, KW: 1}, []float32{10, 5}, []float32{0.5},
		convtune.WithLayout(conv.NHWC), convtune.WithActivation(kernels.ReLU()),
		convtune.WithInputChannels(0, 4), convtune.WithOutputChannels(2, 4), convtune.WithResidualChannels(0, 1)))
	if err := c.RunAdd(tensor, tensor, []float32{100, 4}); err != nil {
		t.Fatal(err)
	}
	if want := []float32{1, 2, 120.5, 7, 3, -9, 0, 7}; !slices.Equal(tensor, want) {
		t.Errorf("got %v, want %v", tensor, want)
	}
}

func TestWithoutWinogradADirectBackendRuns(t *testing.T) {
	c, err := zeroConv(t, "c=16,h=24,w=24,m=16,k=3,p=1", convtune.WithModel(servertest.Model(t, "winograd", "blocked")), convtune.WithoutWinograd())
	if err != nil || c.Backend() != "blocked" {
		t.Errorf("got %+v and the error %v", c, err)
	}
}

func TestABackendThatWouldExhaustMemoryIsPassedOver(t *testing.T) {
	const shape = "c=400000,h=3,w=3,m=400000,k=3,g=400000"
	c, err := zeroConv(t, shape, convtune.WithModel(servertest.Model(t, "winograd6", "blocked")))
	if err != nil || c.Backend() != "blocked" {
		t.Fatalf("got %+v, %v; want blocked", c, err)
	}
	s := servertest.Shape(t, shape)
	if err := c.Run(make([]float32, s.OutputLen()), make([]float32, s.InputLen())); err != nil {
		t.Error(err)
	}
	if _, err := zeroConv(t, shape, convtune.WithBackend("winograd6")); !errors.Is(err, kernels.ErrMemory) {
		t.Errorf("forcing the backend gives %v", err)
	}
}
