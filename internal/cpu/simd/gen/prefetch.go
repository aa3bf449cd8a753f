package main

// prefetchStreams emits a call for the *simd.Streams at a, if there are any. It
// overwrites the first two free registers.
func (k *kernel) prefetchStreams(a addr) {
	k.ifSet(a, func() { k.call(k.subroutine("prefetch")) })
}

// writePrefetch writes that subroutine, which finds the streams in tmp.
func (k *kernel) writePrefetch() {
	at, left := k.register(), k.register()
	for _, stream := range []string{"Input", "Output", "Residual"} {
		field := func(name string) addr { return tmp.at(k.field(stream + "." + name).disp) }
		k.get(left, field("Step"))
		k.ifAtLeast(left, 1, func() {
			k.get(at, field("At"))
			k.add(at, left)
			k.put(field("At"), at)
			k.sub(at, left)
			top := k.newLabel("line")
			k.label(top)
			k.prefetch(at.at(0), 2)
			k.point(at, at.at(lineSize))
			k.countDown(left, lineSize, top)

			inRow := k.newLabel("inRow")
			k.get(left, field("Left"))
			k.countDown(left, 1, inRow)
			k.get(at, field("At"))
			k.get(left, field("Skip"))
			k.add(at, left)
			k.put(field("At"), at)
			k.get(left, field("Steps"))
			k.label(inRow)
			k.put(field("Left"), left)
		})
	}
	k.ret()
}
