package machine

import (
	"cmp"
	"fmt"

	"github.com/klauspost/cpuid/v2"
)

// armCore names the core with this Main ID Register. It leaves out the variant
// and the revision, which would split profiles for nothing.
func armCore(midr uint64) string {
	implementer, part := midr>>24&0xff, midr>>4&0xfff
	return coreName(fmt.Sprintf("%s %#03x", cmp.Or(armImplementers[implementer], fmt.Sprintf("%#02x", implementer)), part))
}

// coreName replaces a part's number with its name, if it has one. [Same] calls
// it too, so a profile recorded under the number survives the name being added.
func coreName(core string) string { return cmp.Or(armParts[core], core) }

// armVendors undoes the cpuid library's decoding of the implementer.
var armVendors = map[cpuid.Vendor]uint64{
	cpuid.ARM: 0x41, cpuid.Broadcom: 0x42, cpuid.Cavium: 0x43, cpuid.Fujitsu: 0x46, cpuid.NVIDIA: 0x4e,
	cpuid.AMCC: 0x50, cpuid.Qualcomm: 0x51, cpuid.Marvell: 0x56, cpuid.Ampere: 0xc0,
}

// Users' stores hold these names. Parts may be added, but nothing else may change.
var (
	armImplementers = map[uint64]string{
		0x41: "Arm", 0x42: "Broadcom", 0x43: "Cavium", 0x46: "Fujitsu", 0x48: "HiSilicon", 0x4e: "NVIDIA",
		0x50: "APM", 0x51: "Qualcomm", 0x53: "Samsung", 0x56: "Marvell", 0x61: "Apple", 0x6d: "Microsoft",
		0x70: "Phytium", 0xc0: "Ampere",
	}
	armParts = map[string]string{
		"Arm 0xd03": "Cortex-A53", "Arm 0xd04": "Cortex-A35", "Arm 0xd05": "Cortex-A55", "Arm 0xd07": "Cortex-A57",
		"Arm 0xd08": "Cortex-A72", "Arm 0xd09": "Cortex-A73", "Arm 0xd0a": "Cortex-A75", "Arm 0xd0b": "Cortex-A76",
		"Arm 0xd0d": "Cortex-A77", "Arm 0xd41": "Cortex-A78", "Arm 0xd42": "Cortex-A78AE", "Arm 0xd4b": "Cortex-A78C",
		"Arm 0xd46": "Cortex-A510", "Arm 0xd80": "Cortex-A520", "Arm 0xd47": "Cortex-A710", "Arm 0xd4d": "Cortex-A715",
		"Arm 0xd81": "Cortex-A720", "Arm 0xd44": "Cortex-X1", "Arm 0xd48": "Cortex-X2", "Arm 0xd4e": "Cortex-X3",
		"Arm 0xd82": "Cortex-X4", "Arm 0xd0c": "Neoverse-N1", "Arm 0xd49": "Neoverse-N2", "Arm 0xd8e": "Neoverse-N3",
		"Arm 0xd40": "Neoverse-V1", "Arm 0xd4f": "Neoverse-V2", "Arm 0xd84": "Neoverse-V3",

		"Ampere 0xac3": "Ampere-1", "Ampere 0xac4": "Ampere-1a", "Cavium 0x0af": "ThunderX2", "Fujitsu 0x001": "A64FX",
		"HiSilicon 0xd01": "TaiShan-v110", "NVIDIA 0x004": "Carmel", "Qualcomm 0x001": "Oryon",
	}
)
