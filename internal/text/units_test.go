package text

import "testing"

func TestDuration(t *testing.T) {
	for us, want := range map[float64]string{
		0.25: "0.25 µs", 999.4: "999 µs", 999.6: "1 ms", 2950: "2.95 ms", 1.5e6: "1.5 s", 4321e6: "4321 s", 7.72e71: "7.72e+65 s",
	} {
		if got := Duration(us); got != want {
			t.Errorf("Duration(%v) = %q, want %q", us, got, want)
		}
	}
}

func TestBytes(t *testing.T) {
	for n, want := range map[int]string{-1: "0 B", 0: "0 B", 999: "999 B", 1023: "1023 B", 1536: "1.5 KiB", 48 << 20: "48 MiB"} {
		if got := Bytes(n); got != want {
			t.Errorf("Bytes(%d) = %q, want %q", n, got, want)
		}
	}
}

func TestParseBytes(t *testing.T) {
	for text, want := range map[string]int64{
		"512M": 512 << 20, "512MB": 512 << 20, "1.5GiB": 3 << 29, "2 gb": 2 << 30, "1048576": 1 << 20, "1e9": 1e9, "1024T": 1 << 50,
		"G": 0, "-1G": 0, "4X": 0, "NaN G": 0, "1,5G": 0, "512": 512, "1025T": 0,
	} {
		if got, err := ParseBytes(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("ParseBytes(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
}
