//go:build !purego

package simd

func accelerated() []*Set { return []*Set{&neon} }
