package profile

import "testing"

func TestFingerprint(t *testing.T) {
	m := Machine{CPU: "arm64", Arch: "arm64", ISA: []string{"asimd"}}
	const stored = "cffdd12bb349" // users' stores and profile names hold it
	if got := m.Fingerprint(); got != stored {
		t.Errorf("without a core: got %s, want %s", got, stored)
	}
	if m.Core = "Cortex-A72"; m.Fingerprint() == stored {
		t.Error("the core does not count")
	}
}
