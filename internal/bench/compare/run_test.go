package compare

import (
	"fmt"
	"testing"

	"github.com/convtune/convtune/profile"
)

func TestMachinesDifferByTheirCores(t *testing.T) {
	on := func(core string) Run { return Run{Machine: profile.Machine{CPU: "arm64", Core: core}} }
	for before, want := range map[string]string{
		"":           "[]", // recorded before machines had a core
		"Cortex-A53": "[the machines differ: arm64 Cortex-A53, then arm64 Cortex-A72]",
	} {
		if got := fmt.Sprint(mismatches(on(before), on("Cortex-A72"))); got != want {
			t.Errorf("after %q: got %s, want %s", before, got, want)
		}
	}
}
