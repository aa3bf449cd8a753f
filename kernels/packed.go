package kernels

import (
	"slices"
	"sync"

	"github.com/convtune/convtune/internal/cpu/simd"
)

// Packed lets the plans of one layer share their packed weights, whatever the size of
// the input. They must all be given the same weights. The zero value is ready to use,
// and goroutines may share it.
type Packed struct {
	mu       sync.Mutex
	forms    map[form][]float32
	backends []string
}

// form tells apart the ways in which a layer's weights can be packed.
type form struct {
	layout            any // the algorithm's own, and comparable
	first, rows, cols int // the taps in use
	size              int
}

// Has reports whether the named backend has packed the weights.
func (w *Packed) Has(backend string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Contains(w.backends, backend)
}

// Bytes returns the memory that the packed weights take.
func (w *Packed) Bytes() (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for f := range w.forms {
		n += f.size * floatSize
	}
	return n
}

// use runs pack, which may call [problem.packed], for the named backend.
func (w *Packed) use(backend string, pack func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.forms == nil {
		w.forms = map[form][]float32{}
	}
	if pack(); !slices.Contains(w.backends, backend) {
		w.backends = append(w.backends, backend)
	}
}

// packed returns the weights in a layout. If no plan has done so, fill writes them over zeros.
func (p *problem) packed(layout any, size int, fill func(dst []float32)) []float32 {
	f := form{layout, p.weights.origin, p.y.taps, p.x.taps, size}
	if p.shared.forms[f] == nil {
		p.shared.forms[f] = simd.Aligned(size)
		fill(p.shared.forms[f])
	}
	return p.shared.forms[f]
}
