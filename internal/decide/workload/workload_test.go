package workload

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/convtune/convtune/profile"
)

func TestTheDefaultIsStoredAsItAlwaysWas(t *testing.T) {
	text, err := json.Marshal(Default.In(profile.Settings{Threads: 1}))
	if want := `{"threads":1,"layout":"nchw","dtype":"float32","include_setup":false}`; err != nil || string(text) != want {
		t.Errorf("got %s, %v", text, err)
	}
}

func TestRound(t *testing.T) {
	half, brain := Workload{DType: Float16}, Workload{DType: BFloat16}
	for x, want := range map[float32]float32{
		1 + 0x1p-11: 1, 1 + 0x3p-11: 1 + 0x1p-9, 0.1: 0.0999755859375, -0x1p-15: -0x1p-15, 0x3p-25: 0x1p-23, 0: 0,
	} {
		if got := half.Round(x); got != want {
			t.Errorf("%g in float16 is %g, want %g", x, got, want)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 { // bfloat16 is the upper half of float32
		x := float32(random.NormFloat64())
		bits := math.Float32bits(x)
		if got, want := brain.Round(x), math.Float32frombits((bits+0x7fff+bits>>16&1)&^0xffff); got != want {
			t.Fatalf("%g in bfloat16 is %g, want %g", x, got, want)
		}
	}
}
