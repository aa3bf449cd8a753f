//go:build integration

package cli

import (
	"errors"
	"testing"

	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/worker/torch"
)

func TestAnOperatorsCAndPythonAgreeWithDispatch(t *testing.T) {
	const strict = " -Wall -Wextra -Werror -Wshadow -pedantic "
	checkOddExports(t, oddLanguage{"c", "select.h", "override.h", "odd.c", `#include <stdio.h>
#include "select.h"
#include "override.h"
int main(void) {
	static const dispatch_shape shapes[] = {%s};
	for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
		override_shape s;
		memcpy(&s, &shapes[i], sizeof s);
		puts(dispatch_backend_name(dispatch_select(shapes[i]))), puts(override_backend(s, "a"));
	}
}
`, "{%s},", []string{"c++ -fsyntax-only -x c++" + strict + "odd.c", "cc -std=c99" + strict + "odd.c -o odd", "./odd"}},
		oddLanguage{"python", "tree.py", "exceptions.py", "odd.py", `import exceptions, tree
for s in [%s]:
    print(tree.select(tree.Shape(*s)), exceptions.override(exceptions.Shape(*s), "a"))
`, "(%s),", []string{torch.Interpreter("") + " -B odd.py"}})
}

func TestAFleetTunesAWorkersOperator(t *testing.T) {
	t.Parallel()
	f := newRealFleet(t)
	coordinator := f.start("tune", "--db", f.db, "--operator=sum", "--samples=20", "--backends=careful", "from=0,len=7")
	agent := f.startAgent("only", "--worker", sumWorker)
	if err := errors.Join(coordinator.Wait(), agent.Wait()); err != nil {
		t.Fatal(err)
	}
	p := soleProfile(t, f.db)
	layer, _ := p.Measured.Get(testutil.Must(p.Op().Parse("len=7,from=0")))
	if _, timed := layer.Best(); !timed || len(p.Samples()) != 21 || p.Model.Info().Operator.Name != "sum" {
		t.Errorf("the profile has %d shapes, and the layer %+v", len(p.Samples()), layer)
	}
}
