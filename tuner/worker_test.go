package tuner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/worker/protocol"
	"github.com/convtune/convtune/internal/worker/reference"
	"github.com/convtune/convtune/profile"
)

func convolve(c Conv, dst, src []float32) {
	at := func(values []float32) func(int) float32 { return func(i int) float32 { return values[i] } }
	problem := reference.Problem{Shape: c.Shape, Layout: c.Layout, Input: at(src), Weight: at(c.Weights), Bias: at(c.Bias)}
	for i := range dst {
		dst[i] = float32(problem.At(i))
	}
}

var (
	goWorker = Worker(
		Backend{Name: "go.run", Version: "7", Run: convolve},
		Backend{Name: "go.prepared", Prepare: func(c Conv) (func(dst, src []float32), error) {
			fmt.Println("a kernel may print")
			return func(dst, src []float32) { convolve(c, dst, src) }, nil
		}},
		Backend{Name: "go.pointwise", Rule: []string{"kh==1"}, Run: convolve},
		Backend{Name: "go.refuses", Prepare: func(Conv) (func(dst, src []float32), error) {
			return nil, fmt.Errorf("%w: odd width", errors.ErrUnsupported)
		}},
		Backend{Name: "go.idle", Run: func(Conv, []float32, []float32) {}},
		Backend{Name: "go.panics", Run: func(Conv, []float32, []float32) { panic("out of range") }},
	)
	// tiled is right only where it is told the values that its name and rule promise.
	tiled = Worker(Backend{
		Name: "tiled", Params: "mr=1|2|3,kc=8", Rule: []string{"mr!=2"}, Workspace: "4*mr*kc",
		Run: func(c Conv, dst, src []float32) {
			if c.Param("mr") == 3 {
				c.Param("nr")
			} else if c.Param("mr") == 1 && c.Param("kc") == 8 {
				convolve(c, dst, src)
			}
		},
	})
	noFunction = Worker(Backend{Name: "empty"})
	badRule    = Worker(Backend{Name: "ruled", Rule: []string{"kh == depth"}, Run: convolve})
	// tunesFirst is a program that tunes before it reaches its call of Worker.
	tunesFirst = protocol.Reexec("tunes-first", func([]string) error {
		_, err := Tune(context.Background(), Config{Store: filepath.Join(os.TempDir(), "unused.db"), Samples: new(0)})
		return err
	})
)

func TestGoBackends(t *testing.T) {
	f := newFixture(t)
	var warnings []string
	r := f.tune(Config{
		Backends: []string{"native"}, Workers: [][]string{goWorker}, Layout: new(conv.NHWC), Layers: layers(layerShape),
		Warn: func(text string) { warnings = append(warnings, text) },
	})
	sample, _ := f.profile(r.Profile).Measured.Get(layerShape)
	for backend, want := range map[string]profile.Status{
		"native": profile.OK, "go.run": profile.OK, "go.prepared": profile.OK, "go.pointwise": "",
		"go.refuses": profile.Unsupported, "go.idle": profile.Wrong, "go.panics": profile.Crashed,
	} {
		m, _ := sample.Of(backend)
		if m.Status == profile.LowerBound { // it was right, but slow
			m.Status = profile.OK
		}
		if m.Status != want {
			t.Errorf("%s is %q (%s), want %q", backend, m.Status, m.Note, want)
		}
	}
	if m, _ := sample.Of("go.run"); m.Version != "7" || len(r.Problems) != 2 || !strings.Contains(strings.Join(warnings, "\n"), "panic: out of range") {
		t.Errorf("got version %q, problems %+v and warnings %q", m.Version, r.Problems, warnings)
	}
}

func TestGoParameters(t *testing.T) {
	f := newFixture(t)
	r := f.tune(Config{Backends: []string{"tiled"}, Workers: [][]string{tiled}, Layers: layers(layerShape)})
	sample, _ := f.profile(r.Profile).Measured.Get(layerShape)
	right, _ := sample.Of("tiled:mr=1:kc=8")
	_, excluded := sample.Of("tiled:mr=2:kc=8")
	mistaken, _ := sample.Of("tiled:mr=3:kc=8")
	if right.Status != profile.OK || right.ScratchBytes != 32 || excluded || !strings.Contains(mistaken.Note, `"nr" is not in this backend's Params`) {
		t.Errorf("got %+v", sample.Measurements)
	}
}

func TestMistakesInAGoWorker(t *testing.T) {
	for want, worker := range map[string][]string{
		"backend empty: it needs either Run or Prepare": noFunction,
		`backend "ruled": rule "kh == depth", column 7`: badRule,
		"call tuner.Worker before that":                 tunesFirst,
	} {
		if _, err := Tune(t.Context(), newFixture(t).config(Config{Workers: [][]string{worker}})); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
