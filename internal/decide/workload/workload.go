// Package workload holds the settings that say what is computed: the operator, the pass,
// the dtype and the device. Threads or a layout that differ make an answer less exact. These
// make it an answer to another question, so no profile stands in for another's.
package workload

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/profile"
)

// The passes.
const (
	Forward         = "forward"
	BackwardData    = "backward-data"
	BackwardWeights = "backward-weights"
)

// The dtypes that can be timed, beside [profile.Float32]. TF32 has float32
// tensors, and multiplies them with the precision of float16.
const BFloat16, Float16, TF32 = "bfloat16", "float16", "tf32"

// Int8 can be timed too. Its input is uint8s, its weights are int8s, and its bias and output are int32s.
const Int8 = "int8"

// Conv is the built-in operator.
const Conv = "conv"

// CPU is the device that is none.
const CPU = "cpu"

// Workload leaves a field empty where nothing is said.
type Workload struct {
	Pass     string `json:"pass,omitempty"`
	DType    string `json:"dtype,omitempty"`
	Device   string `json:"device,omitempty"` // a kind such as cuda, which may have an index
	Operator string `json:"operator,omitempty"`
}

// Default is what the built-in backends compute, beside the same in int8.
var Default = Workload{Forward, profile.Float32, CPU, Conv}

// Of returns a profile's workload in full.
func Of(s profile.Settings) Workload {
	return Workload{s.Pass, s.DType, s.Device, s.Operator}.Or(Default)
}

// Or fills in what w leaves open.
func (w Workload) Or(other Workload) Workload {
	return Workload{cmp.Or(w.Pass, other.Pass), cmp.Or(w.DType, other.DType), cmp.Or(w.Device, other.Device), cmp.Or(w.Operator, other.Operator)}
}

// IsDefault reports whether w says nothing but what [Default] does.
func (w Workload) IsDefault() bool { return w.Or(Default) == Default }

// IsForwardOnCPU reports whether the settings name no operator, pass or device, whatever their dtype.
func IsForwardOnCPU(s profile.Settings) bool {
	return s.Pass == "" && s.Device == "" && s.Operator == ""
}

// In returns the settings with this workload. The default pass and device are left
// out, so that a profile for them is stored as it was before there were others.
func (w Workload) In(s profile.Settings) profile.Settings {
	w = w.Or(Default)
	s.Pass, s.DType, s.Device = unless(Forward, w.Pass), w.DType, unless(CPU, Kind(w.Device))
	s.Operator = unless(Conv, w.Operator)
	return s
}

func unless(usual, value string) string {
	if value == usual {
		return ""
	}
	return value
}

// Kind returns a device without its index.
func Kind(device string) string {
	kind, _, _ := strings.Cut(device, ":")
	return kind
}

// Special lists what sets w apart from [Default], such as "backward-data" and "cuda".
func (w Workload) Special() []string {
	return slices.DeleteFunc(w.unlessDefault(), func(s string) bool { return s == "" })
}

func (w Workload) unlessDefault() []string {
	return []string{unless(Conv, w.Operator), unless(Forward, w.Pass), unless(profile.Float32, w.DType), unless(CPU, w.Device)}
}

// Flags returns those that ask for w, each after a space.
func (w Workload) Flags() (flags string) {
	for i, value := range w.unlessDefault() {
		if value != "" {
			flags += fmt.Sprintf(" --%s %s", []string{"operator", "pass", "dtype", "device"}[i], value)
		}
	}
	return flags
}

// Describe returns text such as "pass forward, dtype float32, device cpu". It is not
// String, which the structs that embed a Workload would inherit.
func (w Workload) Describe() string {
	w = w.Or(Default)
	text := fmt.Sprintf("pass %.20s, dtype %.20s, device %.60s", w.Pass, w.DType, w.Device)
	if w.Operator != Conv {
		return fmt.Sprintf("operator %.40s, %s", w.Operator, text)
	}
	return text
}

var validDevice = regexp.MustCompile(`^[a-z][a-z0-9_]{0,31}(:(0|[1-9][0-9]{0,3}))?$`)

var validOperator = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]{0,39}$`)

// CheckOperator accepts an operator's name, or none.
func CheckOperator(name string) error {
	if name != "" && name != Conv && !validOperator.MatchString(name) {
		return fmt.Errorf("operator is %.50q, but must be a letter and up to 39 more letters, digits, dots, underscores or hyphens", name)
	}
	return nil
}

// CheckPass accepts a pass, or none.
func CheckPass(pass string) error {
	if !slices.Contains([]string{"", Forward, BackwardData, BackwardWeights}, pass) {
		return fmt.Errorf("pass is %.20q, but must be %s, %s or %s", pass, Forward, BackwardData, BackwardWeights)
	}
	return nil
}

// CheckDevice accepts a kind of device with any index, or none.
func CheckDevice(device string) error {
	if device != "" && (!validDevice.MatchString(device) || Kind(device) == CPU && device != CPU) {
		return fmt.Errorf("device is %.40q, but must be cpu, or a kind in lower case with any index, such as cuda or cuda:1", device)
	}
	return nil
}

// Check reports a workload that no worker can be asked to time.
func (w Workload) Check() error {
	if !slices.Contains([]string{"", profile.Float32, BFloat16, Float16, TF32, Int8}, w.DType) {
		return fmt.Errorf("dtype is %.20q, but only %s, %s, %s, %s and %s can be timed", w.DType, profile.Float32, BFloat16, Float16, TF32, Int8)
	}
	return cmp.Or(CheckOperator(w.Operator), CheckPass(w.Pass), CheckDevice(w.Device))
}
