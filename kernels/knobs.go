package kernels

// Knobs overrides block sizes while they are being explored.
var Knobs = map[string]int{}

// K returns a block size.
func K(name string, v int) int {
	if o, ok := Knobs[name]; ok {
		return o
	}
	return v
}
