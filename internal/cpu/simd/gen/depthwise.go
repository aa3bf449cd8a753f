package main

// eachTap emits the inner loop of a depthwise kernel.
func (t *tile) eachTap(tap func(last access)) {
	t.get(t.count, t.field("Inner.Count"))
	t.withTail(t.field("Tail"), afterLocals, func(last access) {
		t.loop("Inner", t.count, func() {
			tap(last)
			t.step(t.field("Inner.A"), t.field("Inner.B"))
		})
	})
}

func (t *tile) depthwiseTap(last access) {
	t.loadWeights(0)
	for r, row := range t.row {
		for v := range t.vectors {
			t.accessTo(v, last).mulAdd(t.sum(r, v), t.weight(v), addr{row, t.index, v * t.vectorSize()}, t.spare())
		}
	}
}

// groupedTap keeps shuffles out of the loop: a row's sum j collects, in lane x,
// what belongs in lane x^j.
func (t *tile) groupedTap(last access) {
	weight := t.weight(0)
	input := func(r int) vec { return weight + 1 + vec(r) }
	for r, row := range t.row {
		last.load(input(r), addr{base: row, index: t.index})
	}
	for j := range t.group {
		t.load(weight, t.b.at(j*t.vectorSize()))
		for r := range t.rows {
			t.mulAddVec(t.partial(r, 0, j), input(r), weight)
		}
	}
}
