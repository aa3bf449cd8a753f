package measure

import (
	"strings"
	"testing"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/workertest"
	"github.com/convtune/convtune/profile"
)

var fakes = workertest.Command

var (
	plainShape  = mustParse("c=4,h=9,w=7,m=6,k=3,p=1")
	faultyShape = mustParse("c=13,h=9,w=7,m=6,k=3,p=1") // see workertest.FaultyChannels
)

func mustParse(text string) conv.Shape { return testutil.Must(conv.Parse(text)) }

// openFakes opens a pool with one fake worker, and no other backends.
func openFakes(t *testing.T, c Plan, backends ...string) *Pool {
	t.Helper()
	c.Workers = append(c.Workers, fakes(backends...))
	for _, b := range backends {
		c.Backends = append(c.Backends, strings.Split(b, ":")[0])
	}
	return mustOpen(t, c)
}

func mustOpen(tb testing.TB, c Plan) *Pool {
	tb.Helper()
	pool, err := Open(tb.Context(), c)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(pool.Close)
	return pool
}

func mustMeasure(tb testing.TB, pool *Pool, s conv.Shape, e Effort) profile.Sample {
	tb.Helper()
	sample, err := pool.Measure(tb.Context(), s, e)
	if err != nil {
		tb.Fatal(err)
	}
	return sample
}
