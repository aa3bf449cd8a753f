package train

import (
	"testing"
	"time"
)

func TestEstimateDuration(t *testing.T) {
	for _, tt := range []struct {
		shapes, cores int
		want          time.Duration
	}{
		{0, 1, 0},
		{500, 0, 5500 * time.Millisecond},
		{2000, 1, 19600 * time.Millisecond},
		{2000, 64, 9800 * time.Millisecond},
	} {
		if got := EstimateDuration(tt.shapes, tt.cores); got != tt.want {
			t.Errorf("%d shapes on %d cores: %v, want %v", tt.shapes, tt.cores, got, tt.want)
		}
	}
}
