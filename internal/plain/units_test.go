package plain

import "testing"

func TestUnits(t *testing.T) {
	for _, tt := range [][2]string{
		{Micros(0.456), "0.46 µs"}, {Micros(99.96), "100 µs"}, {Micros(999.7), "1.00 ms"}, {Micros(10700), "10.7 ms"},
		{Micros(4e9), "4000 s"}, {Bytes(0), "0 B"}, {Bytes(1536), "1.50 KiB"}, {Bytes(48 << 20), "48.0 MiB"},
	} {
		if tt[0] != tt[1] {
			t.Errorf("got %q, want %q", tt[0], tt[1])
		}
	}
}
