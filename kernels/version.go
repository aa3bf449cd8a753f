package kernels

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"go/scanner"
	"go/token"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// The linker drops the sources from a program that never asks for a version.
//
//go:embed *.go
var sources embed.FS

// Version names the instruction set in use, and changes with the code that the
// backend runs on it. Comments, layout, private names and the folders of
// internal packages do not count.
func (b Backend) Version() string {
	isa, err := InstructionSet()
	if err != nil {
		isa = "unavailable"
	}
	return b.version(isa, sources, simd.Sources)
}

// Version is as [Backend.Version]. It tells apart the instruction sets that have a dot product.
func (b Int8Backend) Version() string {
	isa := simd.ActiveInt8()
	hash, _, _ := strings.Cut(int8Files.version(isa.Base, sources, simd.Sources), "-")
	return hash + "-" + isa.Name
}

// int8Files stands for the backends that use the files named int8.
var int8Files = Backend{sources: []string{"int8"}}

func (b Backend) version(isa string, folders ...fs.FS) string {
	code := canonicalCode{names: map[string]int{}}
	for _, folder := range folders {
		files, _ := fs.Glob(folder, "*") // reading an embedded file system cannot fail
		for _, file := range files {
			if b.uses(file, isa) {
				source, _ := fs.ReadFile(folder, file)
				code.add(source)
			}
		}
	}
	return fmt.Sprintf("%.4x-%s", sha256.Sum256(code.text), isa)
}

// uses goes by the start of a file's name, which says which backends or which
// instruction set it belongs to. The other files belong to all.
func (b Backend) uses(file, isa string) bool {
	others := []string{"avx512", "avx2", "neon", "portable", "detect", "loops", "chain", "version"}
	for _, set := range others[:4] {
		others = append(others, "int8_"+set)
	}
	own := append([]string{isa}, b.sources...)
	if slices.Contains(b.sources, "int8") {
		own[0] = "int8_" + isa
	} else {
		others = append(others, "int8")
	}
	for _, other := range backends {
		others = append(others, other.sources...)
	}
	return !strings.HasSuffix(file, "_test.go") && !slices.ContainsFunc(others, func(prefix string) bool {
		return !slices.Contains(own, prefix) && strings.HasPrefix(file, prefix)
	})
}

// canonicalCode is the tokens of Go or assembly, with private names numbered in
// their order of appearance.
type canonicalCode struct {
	text  []byte
	names map[string]int
}

func (c *canonicalCode) add(source []byte) {
	var s scanner.Scanner
	s.Init(token.NewFileSet().AddFile("", -1, len(source)), source, nil, 0)
	for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
		if kind == token.IDENT && !token.IsExported(text) && !slices.Contains(builtinNames, text) {
			if c.names[text] == 0 {
				c.names[text] = len(c.names) + 1
			}
			text = fmt.Sprint(c.names[text])
		} else if kind == token.STRING {
			text = internalFolder.ReplaceAllString(text, "/internal/")
		}
		c.text = append(append(c.text, byte(kind)), text...)
	}
}

var internalFolder = regexp.MustCompile(`/internal/.*/`)

// builtinNames look private, but have a meaning of their own.
var builtinNames = strings.Fields("append cap clear copy false float32 float64 int int32 int64 len max min true uintptr")
