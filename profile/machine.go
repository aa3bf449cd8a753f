package profile

import (
	"crypto/sha256"
	"fmt"
)

// Machine describes hardware. It leaves out the host's name and its number of
// cores, so that machines of one kind share their profiles.
type Machine struct {
	CPU  string   `json:"cpu"`            // the model name, or the device of an import
	Arch string   `json:"arch,omitempty"` // as GOARCH; empty for an import
	ISA  []string `json:"isa,omitempty"`  // vector instruction sets, sorted
	L1   int      `json:"l1,omitempty"`   // data cache sizes in bytes
	L2   int      `json:"l2,omitempty"`
	L3   int      `json:"l3,omitempty"`
}

// Fingerprint is equal for machines of the same kind.
func (m Machine) Fingerprint() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %d %d %d", m.CPU, m.Arch, m.ISA, m.L1, m.L2, m.L3))
	return fmt.Sprintf("%x", sum[:6])
}
