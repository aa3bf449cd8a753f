package simd

import "unsafe"

// Aligned returns n zeros that start on a cache line.
func Aligned(n int) []float32 {
	const line = 16
	v := make([]float32, n+line-1)
	return v[-uintptr(unsafe.Pointer(unsafe.SliceData(v)))/4%line:][:n]
}
