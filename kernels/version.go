package kernels

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// The linker drops the sources from a program that never asks for a version.
//
//go:embed *.go internal/simd/*.go internal/simd/*.s
var sources embed.FS

// Version changes with the backend's code and with the instruction set in use.
func (b Backend) Version() string {
	hash := sha256.New()
	// Walking an embedded file system cannot fail.
	_ = fs.WalkDir(sources, ".", func(path string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() && b.uses(path) {
			code, _ := sources.ReadFile(path)
			hash.Write(code)
		}
		return nil
	})
	isa, err := InstructionSet()
	if err != nil {
		isa = "unavailable"
	}
	return fmt.Sprintf("%x-%s", hash.Sum(nil)[:4], isa)
}

func (b Backend) uses(path string) bool {
	ofAnotherKind := slices.ContainsFunc(backends, func(other Backend) bool {
		return other.source != b.source && strings.HasPrefix(path, other.source)
	})
	return !ofAnotherKind && !strings.HasSuffix(path, "_test.go")
}
