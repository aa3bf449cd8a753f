//go:build !purego

package simd

import "golang.org/x/sys/cpu"

func accelerated() []*Set { return []*Set{&neon} }

func acceleratedInt8() []*Int8Set {
	if cpu.ARM64.HasASIMDDP {
		return []*Int8Set{neonInt8.with("neondot", neonDot4, neonInt8.Wide), &neonInt8}
	}
	return []*Int8Set{&neonInt8}
}
