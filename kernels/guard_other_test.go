//go:build !unix

package kernels

import "testing"

func guarded(_ testing.TB, n int) (floats []float32, free func()) {
	return make([]float32, n), func() {}
}
