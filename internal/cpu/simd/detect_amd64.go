//go:build !purego

package simd

import "golang.org/x/sys/cpu"

func accelerated() []*Set {
	switch x := cpu.X86; {
	case !x.HasAVX2 || !x.HasFMA:
		return nil
	case x.HasAVX512F && x.HasAVX512DQ && x.HasAVX512VL && x.HasAVX512BW:
		return []*Set{&avx512, &avx2}
	}
	return []*Set{&avx2}
}

func acceleratedInt8() (sets []*Int8Set) {
	x := cpu.X86
	for _, set := range accelerated() {
		switch {
		case set == &avx2 && x.HasAVXVNNI:
			sets = append(sets, avx2Int8.with("avxvnni", avx2Dot4, avx2Dot2), &avx2Int8)
		case set == &avx2:
			sets = append(sets, &avx2Int8)
		case x.HasAVX512VNNI:
			vnni := avx512Int8.with("avx512vnni", avx512Dot4, avx512Dot2)
			if sets = append(sets, vnni, &avx512Int8); x.HasAVX512VBMI {
				vnni.Lookup = permuteBytesAVX512
			}
		default:
			sets = append(sets, &avx512Int8)
		}
	}
	return sets
}
