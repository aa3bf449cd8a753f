package expr

// interval holds every value that an expression has on valid shapes, and maybe more.
type interval struct{ lo, hi int64 }

func (i interval) has(v int64) bool { return i.lo <= v && v <= i.hi }

// simplify puts a number in place of each part of e that has one value on all valid shapes.
func (s *Scope) simplify(e Expr) (Expr, interval) {
	var i interval
	switch op := e.Op(); op {
	case Number:
		return e, interval{e.Int(), e.Int()}
	case Name:
		v, _ := s.Lookup(e.Name())
		i = interval{v.Min, v.Max}
	default:
		x, y := e.Args()
		x, xs := s.simplify(x)
		y, ys := s.simplify(y)
		if x == y && op.IsComparison() { // which C compilers warn of
			xs, ys = interval{}, interval{}
		}
		e, i = op.fold(x, y), op.over(xs, ys)
	}
	if i.lo == i.hi {
		e = Int(i.lo)
	}
	return e, i
}

// over is [Op.Apply] for intervals.
func (op Op) over(x, y interval) interval {
	if op == Rem && (x.lo < x.hi || y.lo < y.hi) {
		size := int64(Limit)
		if !y.has(0) {
			size = max(-y.lo, y.hi) - 1
		}
		return interval{max(min(x.lo, 0), -size), min(max(x.hi, 0), size)}
	}
	// The others are greatest and least at an end, around 0, or where the operands meet.
	points := func(i, other interval) (all [6]int64) {
		for n, v := range [...]int64{i.lo, i.hi, -1, 0, 1, other.lo} {
			all[n] = min(max(v, i.lo), i.hi)
		}
		return all
	}
	result, ys := interval{Limit, -Limit}, points(y, x)
	for _, a := range points(x, y) {
		for _, b := range ys {
			v := op.Apply(a, b)
			result = interval{min(result.lo, v), max(result.hi, v)}
		}
	}
	return result
}
