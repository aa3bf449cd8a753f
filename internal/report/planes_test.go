package report

import (
	"math"
	"slices"
	"testing"
)

func TestTicksNameTheValuesAtTheirPlaces(t *testing.T) {
	for _, tt := range []struct {
		low, high int
		want      []string
	}{
		{0, 1, []string{"0", "1"}},
		{0, 3, []string{"0", "1", "3"}},
		{0, 20, []string{"0", "1", "4", "8", "16"}},
		{-7, 8, []string{"-7", "-6", "-4", "0", "8"}},
		{1, 4096, []string{"1", "4", "16", "64", "256", "1024", "4K"}},
	} {
		var got []string
		for _, tick := range (axis{length: math.Log2(float64(tt.high + 1 - tt.low)), least: tt.low}).ticks() {
			got = append(got, tick.Label)
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%d..%d has the ticks %q, want %q", tt.low, tt.high, got, tt.want)
		}
	}
}
