//go:build integration

package cli

import (
	"testing"

	"github.com/convtune/convtune/internal/bench/netbench"
)

func TestRunAgainstEachPeer(t *testing.T) {
	inFolderWithNetwork(t)
	for _, peer := range netbench.Runtimes {
		c := runJSON(t, "--input 2x2x99 --against "+peer).Against
		if c == nil || c.Peer != peer || c.Version == "" || c.Ratio != c.ConvtuneMS/c.PeerMS || c.Error > 1e-6 {
			t.Errorf("the comparison is %+v", c)
		}
	}
}
