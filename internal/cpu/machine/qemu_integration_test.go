//go:build integration && linux && amd64

package machine

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/convtune/convtune/profile"
)

func TestArmCoresUnderQEMU(t *testing.T) {
	program := filepath.Join(t.TempDir(), "this")
	build := exec.Command("go", "build", "-o", program, "./testdata/this")
	build.Env = append(os.Environ(), "GOARCH=arm64")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}

	withoutCore := profile.Machine{CPU: "arm64", Arch: "arm64", ISA: []string{"asimd"}} // as all four were once recorded
	var seen []profile.Machine
	for cpu, want := range map[string]string{
		"cortex-a53": "Cortex-A53", "cortex-a72": "Cortex-A72", "cortex-a76": "Cortex-A76", "neoverse-n1": "Neoverse-N1",
	} {
		out, err := exec.Command("qemu-aarch64", "-cpu", cpu, program).Output()
		if err != nil {
			t.Fatalf("%s: %v", cpu, err)
		}
		var m profile.Machine
		if err := json.Unmarshal(out, &m); err != nil || m.Core != want || !Same(m, withoutCore) {
			t.Errorf("%s is %s (%v), want the core %s and otherwise %+v", cpu, out, err, want, withoutCore)
		}
		for _, other := range seen {
			if Same(m, other) || m.Fingerprint() == other.Fingerprint() {
				t.Errorf("%+v is taken for %+v", m, other)
			}
		}
		seen = append(seen, m)
	}
}
