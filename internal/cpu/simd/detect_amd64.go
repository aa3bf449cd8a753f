//go:build !purego

package simd

import "golang.org/x/sys/cpu"

func accelerated() []*Set {
	switch x := cpu.X86; {
	case !x.HasAVX2 || !x.HasFMA:
		return nil
	case x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512VL:
		return []*Set{&avx512, &avx2}
	}
	return []*Set{&avx2}
}
