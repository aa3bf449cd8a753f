//go:build unix

package memory

import (
	"errors"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/convtune/convtune/kernels"
)

func TestWhatTheSystemRefusesIsAnError(t *testing.T) {
	const beyondAnyAddress = 1 << 60
	_, err := new(Block).Words(beyondAnyAddress / 4)
	if !errors.Is(err, kernels.ErrMemory) || !errors.Is(Check(beyondAnyAddress), kernels.ErrMemory) || Check(2*interval) != nil {
		t.Errorf("got %v", err)
	}
}

func TestABlockHoldsOnlyItsLargestSizeWhileItIsReachable(t *testing.T) {
	b := new(Block)
	for _, n := range []int{10, 1 << 18, 1 << 20, 1 << 19} {
		words, err := b.Words(n)
		if err != nil || len(words) != n {
			t.Fatalf("got %d words of %d: %v", len(words), n, err)
		}
		words[n-1] = 1
	}
	if Mapped() != 4<<20 {
		t.Errorf("%d bytes are mapped", Mapped())
	}
	runtime.KeepAlive(b)
	for deadline := time.Now().Add(time.Minute); Mapped() > 0; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("a dropped block stays mapped")
		}
	}
}

func TestWordsOutliveACollection(t *testing.T) {
	for _, n := range []int{0, 10, 1 << 18} {
		words, err := Words(n)
		if err != nil || words == nil || len(words) != n {
			t.Fatalf("got %d words of %d: %v", len(words), n, err)
		}
		clear(words)
		runtime.GC()
		others, _ := Words(n)
		for i := range others {
			others[i] = 1
		}
		if slices.Contains(words, 1) {
			t.Errorf("%d words were given out twice", n)
		}
	}
}
