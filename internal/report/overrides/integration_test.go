//go:build integration

package overrides

import (
	"cmp"
	"os"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
)

func TestCAgrees(t *testing.T) {
	wantAgreement(t, "c", "code.h", map[string]string{"main.c": `#include <inttypes.h>
#include <stdio.h>
#include "code.h"
int main(void) {
	for (;;) {
		int64_t numbers[19];
		char current[64];
		override_shape s;
		for (int i = 0; i < 19; i++) if (scanf("%" SCNd64, &numbers[i]) != 1) return 0;
		if (scanf("%63s", current) != 1) return 1;
		memcpy(&s, numbers, sizeof s);
		puts(override_backend(s, current));
	}
}`}, "sh", "-c", "cc -std=c99 -Wall -Wextra -Werror main.c && ./a.out")
}

func TestPythonAgrees(t *testing.T) {
	wantAgreement(t, "python", "exceptions.py", map[string]string{"main.py": `import sys
from exceptions import Shape, override
for *numbers, current in map(str.split, sys.stdin):
    print(override(Shape(*map(int, numbers)), current))
`}, cmp.Or(os.Getenv("CONVTUNE_PYTHON"), "python3"), "main.py")
}

func TestFigures(t *testing.T) {
	p, fuzzed := timings("fuzz")
	_, networks := timings("networks")
	l := testutil.Must(Learn(p, fuzzed[:14_000], usual))
	f, n := apply(l, fuzzed[14_000:]), apply(l, networks)
	t.Logf("fuzzed: speed-up %.3f, %d of %d slower, worst %.2f", f.Geomean, f.Slower, f.Shapes, f.Worst)
	t.Logf("networks: speed-up %.3f, %d of %d slower, worst %.2f", n.Geomean, n.Slower, n.Shapes, n.Worst)
	if f.Geomean < 1.10 || 100*f.Slower > f.Shapes || n.Geomean < 1.01 || n.Slower > 0 {
		t.Error("the exceptions gain too little, or slow too many shapes")
	}
}
