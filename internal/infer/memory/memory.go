// Package memory finds out whether an allocation would succeed before it is made, since
// Go ends a process that runs out. It also holds large blocks outside Go's heap.
package memory

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/cpu/simd"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/kernels"
)

// Error is a refusal of the kind [kernels.ErrMemory].
type Error string

func (e Error) Error() string { return string(e) }
func (Error) Unwrap() error   { return kernels.ErrMemory }

// Exceeded returns the error for what would pass a limit.
func Exceeded(what string, limit int) error {
	return Error(fmt.Sprintf("%s would take more than the limit of %s", what, text.Bytes(limit)))
}

func exhausted(bytes int) error {
	return Error(fmt.Sprintf("the process cannot get another %s of memory", text.Bytes(bytes)))
}

const (
	// interval is how much may be allocated between two looks at the system.
	interval = 32 << 20
	// margin also covers the steps in which Go's heap grows.
	margin = interval + 64<<20
)

var (
	unchecked, mapped atomic.Int64
	cgroupLimit       = sync.OnceValue(func() int { return int(machine.CgroupLimits().Memory) })
)

// Check fails if the process cannot get so many more bytes, under its resource limits and its cgroup's.
func Check(bytes int) error {
	if unchecked.Add(int64(bytes)) < interval {
		return nil
	}
	if !fits(bytes, false) {
		if runtime.GC(); !fits(bytes, true) {
			return exhausted(bytes)
		}
	}
	unchecked.Store(0)
	return nil
}

// fits may count on the heap's idle pages, which Go never unmaps.
func fits(bytes int, reuse bool) bool {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	idle := int(samples[1].Value.Uint64() + samples[2].Value.Uint64())
	if limit := cgroupLimit(); limit > 0 && int(samples[0].Value.Uint64())-idle+Mapped()+bytes+interval > limit {
		return false
	}
	if reuse && idle >= 2*bytes { // they need not be adjacent
		bytes = 0
	}
	return canMap(bytes + margin)
}

// Mapped returns the bytes of all the blocks that Go's own statistics leave out.
func Mapped() int { return int(mapped.Load()) }

// Words returns n words of any value on the heap, for a result that is about to be written. Clearing a
// large one would take one thread as long as a layer, and only a strings.Builder allocates without that.
func Words(n int) ([]float32, error) {
	const small = 1 << 13
	if err := Check(4 * n); err != nil {
		return nil, err
	} else if n < small {
		return make([]float32, n), nil
	}
	var b strings.Builder
	b.Grow(4 * n)
	b.WriteByte(0)
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.StringData(b.String()))), n), nil
}

// Block is working memory that grows. A large one lies outside the heap. There it would
// let as much garbage pile up, and stay resident long after it was outgrown. The zero value is empty.
type Block struct {
	words   []float32
	unmap   func()
	cleanup runtime.Cleanup
}

// Words returns n words of any value, which start on a cache line. They are valid
// until the next call of a method, and only while the block is reachable.
func (b *Block) Words(n int) ([]float32, error) {
	const small = 1 << 16
	if n <= len(b.words) {
		return b.words[:n], nil
	}
	if b.Free(); n <= small {
		b.words = simd.Aligned(n)
		return b.words, nil
	}
	if err := Check(4 * n); err != nil {
		return nil, err
	}
	if b.words, b.unmap = mapWords(n); b.words == nil {
		return nil, exhausted(4 * n)
	}
	b.cleanup = runtime.AddCleanup(b, func(unmap func()) { unmap() }, b.unmap)
	return b.words, nil
}

// Free gives the memory back at once.
func (b *Block) Free() {
	if b.unmap != nil {
		b.cleanup.Stop()
		b.unmap()
	}
	*b = Block{}
}
