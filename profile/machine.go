package profile

import (
	"crypto/sha256"
	"fmt"
)

// Machine describes hardware. It leaves out the host's name and its number of
// cores, so that machines of one kind share their profiles.
type Machine struct {
	CPU string `json:"cpu"` // the model name, or the device of an import
	// Core is the kind of core where the CPU's name does not tell it, such as
	// "Cortex-A76" or "P-core".
	Core string   `json:"core,omitempty"`
	Arch string   `json:"arch,omitempty"` // as GOARCH; empty or "unknown" for an import
	ISA  []string `json:"isa,omitempty"`  // vector instruction sets, sorted
	L1   int      `json:"l1,omitempty"`   // data cache sizes in bytes
	L2   int      `json:"l2,omitempty"`
	L3   int      `json:"l3,omitempty"`
	// Device is the model of the GPU or other device that ran the convolutions, if one did.
	Device string `json:"device,omitempty"`
}

// Fingerprint is equal for machines of the same kind.
func (m Machine) Fingerprint() string {
	text := fmt.Appendf(nil, "%q %q %q %d %d %d", m.CPU, m.Arch, m.ISA, m.L1, m.L2, m.L3)
	if m.Core != "" { // fingerprints from before there was a Core stay as they were
		text = fmt.Appendf(text, " %q", m.Core)
	}
	if m.Device != "" {
		text = fmt.Appendf(text, " device %q", m.Device)
	}
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:6])
}
