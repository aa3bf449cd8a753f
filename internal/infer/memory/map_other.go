//go:build !unix

package memory

import "github.com/convtune/convtune/internal/cpu/simd"

func mapWords(n int) (words []float32, unmap func()) { return simd.Aligned(n), func() {} }

func canMap(int) bool { return true }
