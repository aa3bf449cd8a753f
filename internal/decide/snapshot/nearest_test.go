package snapshot

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/profile"
)

func TestNearestAgreesWithAScan(t *testing.T) {
	shapes := testutil.Must(fuzzer.Shapes(1, 1500, fuzzer.Bounds{}))
	samples := SampleMap{}
	for _, s := range shapes[50:] {
		samples[s] = profile.Sample{}
	}
	for pad := range 100 { // more than a leaf's worth, all at one place
		s := shapes[0]
		s.PH += pad
		samples[s] = profile.Sample{}
	}
	p := &Profile{Measured: samples}
	for _, shape := range shapes[:100] {
		var all []Near
		for other := range samples {
			if a, b := coordinates(p.Op().Coordinates(shape)), p.Op().Coordinates(other); other != shape {
				all = append(all, Near{other, math.Round(100*float64(a.distance(b))) / 100})
			}
		}
		slices.SortFunc(all, func(a, b Near) int {
			if a.Distance == b.Distance {
				return CompareShapes(a.Shape, b.Shape)
			}
			return cmp.Compare(a.Distance, b.Distance)
		})
		if got := p.Nearest(shape, 5); !slices.Equal(got, all[:5]) {
			t.Fatalf("nearest to %v are %v, want %v", shape, got, all[:5])
		}
	}
}
