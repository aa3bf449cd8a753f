package portfolio

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

func names(backends []profile.Backend) string {
	return strings.Join(slices.Sorted(slices.Values(profile.Profile{Backends: backends}.BackendNames())), " ")
}

// table has a row for each list of times. A time of 0 is a refusal, and NaN is none.
func table(columns string, rows ...[]float64) (p profile.Profile, samples []profile.Sample) {
	for _, name := range strings.Fields(columns) {
		p.Backends = append(p.Backends, profile.Backend{Name: name})
	}
	for i, row := range rows {
		s := profile.Sample{Shape: conv.Shape{C: i + 1, H: 1, W: 1, M: 1, KH: 1, KW: 1}}
		for j, us := range row {
			if !math.IsNaN(us) {
				status := map[bool]profile.Status{true: profile.OK, false: profile.Unsupported}[us > 0]
				s.Measurements = append(s.Measurements, profile.Measurement{Backend: p.Backends[j].Name, Status: status, TimeUS: us})
			}
		}
		samples = append(samples, s)
	}
	return p, samples
}

func TestACompromiseMakesWayForTwoSpecialists(t *testing.T) {
	p, samples := table("large middle small", []float64{3, 1.2, 1}, []float64{1, 1.2, 3})
	for n, want := range map[int]string{1: "middle", 2: "large small", 3: "large small"} {
		if got := names(Choose(p, samples, n)); got != want {
			t.Errorf("the best %d are %s, want %s", n, got, want)
		}
	}
}

func TestEveryShapeKeepsABackend(t *testing.T) {
	p, samples := table("fast general", append(slices.Repeat([][]float64{{1, 2}}, 9), []float64{0, 2})...)
	if got := names(Choose(p, samples, 1)); got != "general" {
		t.Errorf("got %s", got)
	}
}

// Two shards have each timed one of a pair of twins, and both only now and then.
func TestTwinsThatWereTimedOnDifferentShapesTakeOnePlace(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var rows [][]float64
	for i := range 400 {
		twin := 1 + r.Float64()
		row := []float64{twin, twin * 1.01, 1.7}
		if i >= 20 {
			row[i%2] = math.NaN()
		}
		rows = append(rows, row)
	}
	p, samples := table("a b other", rows...)
	if got := names(Choose(p, samples, 2)); got != "a other" && got != "b other" {
		t.Errorf("got %s", got)
	}
}

func TestOneLuckyTimeEarnsNoPlace(t *testing.T) {
	p, samples := table("lucky steady", append(slices.Repeat([][]float64{{math.NaN(), 1}}, 50), []float64{0.9, 1})...)
	if got := names(Choose(p, samples, 1)); got != "steady" {
		t.Errorf("got %s", got)
	}
}
