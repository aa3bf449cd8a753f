package simd

import "embed"

// Sources is this package's code, of which the backends' versions are a hash.
//
//go:embed *.go *.s
var Sources embed.FS
