package main

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
)

const (
	word      = 8
	floatSize = 4
	maxLocals = 13
)

// afterLocals is the rest of the frame.
var afterLocals = frame.at(maxLocals * word)

// kernel is a function being written for one machine.
type kernel struct {
	machine
	lanes   int
	argType types.Type
	scope   *types.Scope // of args.go
	isa     string
	locals  int
	labels  int
	nextReg gpr
}

func (k *kernel) vectorSize() int { return k.lanes * floatSize }

// field locates a field of the argument by its path, such as "Outer.Count". For
// a slice that is its pointer, and the length follows it.
func (k *kernel) field(path string) addr { return args.at(offsetOf(k.argType, path)) }

func offsetOf(t types.Type, path string) (offset int) {
	for name := range strings.SplitSeq(path, ".") {
		s := t.Underlying().(*types.Struct)
		i := 0
		for ; s.Field(i).Name() != name; i++ {
			offset += int(types.SizesFor("gc", "amd64").Sizeof(s.Field(i).Type()))
		}
		t = s.Field(i).Type()
	}
	return offset
}

// constant returns the value of a constant of args.go.
func (k *kernel) constant(name string) int {
	value, _ := constant.Int64Val(k.scope.Lookup(name).(*types.Const).Val())
	return int(value)
}

// subroutine returns the name of a subroutine that all kernels of the instruction set share.
func (k *kernel) subroutine(name string) string { return name + strings.ToUpper(k.isa) }

func (k *kernel) register() gpr {
	k.nextReg++
	return free + k.nextReg - 1
}

// local returns a word of the frame, set to the word at from.
func (k *kernel) local(from addr) addr {
	k.get(tmp, from)
	return k.save(tmp)
}

// save returns a word of the frame, set to r.
func (k *kernel) save(r gpr) addr {
	if k.locals == maxLocals {
		panic("out of locals")
	}
	a := frame.at(k.locals * word)
	k.locals++
	k.put(a, r)
	return a
}

func (k *kernel) newLabel(name string) string {
	k.labels++
	return fmt.Sprint(name, k.labels)
}

// ifAtLeast emits body to run if r is n or more.
func (k *kernel) ifAtLeast(r gpr, n int, body func()) {
	skip := k.newLabel("skip")
	k.jumpIfLess(r, n, skip)
	body()
	k.label(skip)
}

// ifSet emits body to run if the count or the pointer at a is not zero. It finds that in tmp.
func (k *kernel) ifSet(a addr, body func()) {
	k.get(tmp, a)
	k.ifAtLeast(tmp, 1, body)
}

// either emits usual, and other to run in its place where test jumps to the label.
func (k *kernel) either(test func(label string), usual, other func()) {
	otherwise, done := k.newLabel("otherwise"), k.newLabel("done")
	test(otherwise)
	usual()
	k.jump(done)
	k.label(otherwise)
	other()
	k.label(done)
}

// increase adds n to the word at a.
func (k *kernel) increase(a addr, n int) {
	k.get(tmp, a)
	k.point(tmp, tmp.at(n))
	k.put(a, tmp)
}

// loop emits body to run as many times as r says, at least once.
func (k *kernel) loop(name string, r gpr, body func()) {
	top := k.newLabel(name)
	k.label(top)
	body()
	k.countDown(r, 1, top)
}

// repeat is loop with its counter in the frame, starting from the word at count.
func (k *kernel) repeat(name string, count addr, body func()) {
	left, top := k.local(count), k.newLabel(name)
	k.label(top)
	body()
	k.increase(left, -1)
	k.jumpIfMore(tmp, 0, top)
}

// advance moves pointer r on by the number of elements stored at step.
func (k *kernel) advance(r gpr, step addr) {
	k.get(tmp, step)
	k.point(r, addr{base: r, index: tmp})
}

// readTypes returns the declarations of the files that describe the kernels' arguments.
func readTypes(dir string) (*types.Scope, error) {
	positions := token.NewFileSet()
	var files []*ast.File
	for _, name := range []string{"args.go", "loops_args.go", "int8_args.go"} {
		file, err := parser.ParseFile(positions, filepath.Join(dir, name), nil, 0)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	pkg, err := new(types.Config).Check("simd", positions, files, nil)
	if err != nil {
		return nil, err
	}
	return pkg.Scope(), nil
}
