//go:build purego || !(amd64 || arm64)

package simd

func accelerated() []*Set { return nil }

func acceleratedInt8() []*Int8Set { return nil }
