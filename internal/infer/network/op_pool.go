package network

import "github.com/convtune/convtune/internal/cpu/vector"

const poolAttributes = "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID ceil_mode dilations kernel_shape pads strides"

var pools = map[string]operator{
	"MaxPool":           {attributes: poolAttributes + " storage_order", translate: func(n node) value { return n.pool(true) }},
	"AveragePool":       {attributes: poolAttributes + " count_include_pad", translate: func(n node) value { return n.pool(false) }},
	"GlobalAveragePool": {translate: func(n node) value { return n.mean(n.in(0), axesFrom(n.in(0), 2)...) }},
	"GlobalMaxPool":     {translate: func(n node) value { return n.b.Max(n.in(0), axesFrom(n.in(0), 2)...) }},
}

func (n node) pool(maximum bool) value {
	var tables []*vector.Table
	area, perimeter, countsPadding := 1.0, 0.0, n.Int("count_include_pad", 0) != 0
	for i, w := range n.Windows {
		area, perimeter = area*float64(w.Kernel), perimeter+float64(2*w.Kernel)
		tables = append(tables, n.b.Table(2+i, n.dims()[2+i], w.Kernel, func(t *vector.Table, place int) {
			low, high := 0, w.In
			if countsPadding {
				low, high = -w.Before, w.In+w.After
			}
			count, first := 0, place*w.Stride-w.Before
			for k := range w.Kernel {
				if at := first + k*w.Dilation; at >= low && at < high {
					count++
				}
			}
			for k := range w.Kernel {
				if at := first + k*w.Dilation; at >= 0 && at < w.In {
					t.Add(at, 1/float32(count))
				}
			}
		}))
	}
	x := n.in(0)
	if area <= perimeter {
		return n.b.Resample(x, maximum, tables...)
	}
	for _, t := range tables { // a large window takes fewer taps one axis at a time
		x = n.b.Resample(x, maximum, t)
	}
	return x
}
