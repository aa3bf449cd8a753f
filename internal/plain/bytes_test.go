package plain

import "testing"

func TestBytes(t *testing.T) {
	for n, want := range map[int]string{0: "0 B", 999: "999 B", 1023: "0.999 KiB", 1536: "1.5 KiB", 48 << 20: "48 MiB"} {
		if got := Bytes(n); got != want {
			t.Errorf("%d is spelled %q, want %q", n, got, want)
		}
	}
}
