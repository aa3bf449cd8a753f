//go:build integration

package cli

import "testing"

func TestRunAgainstONNXRuntime(t *testing.T) {
	inFolderWithNetwork(t)
	c := runJSON(t, "--input 2x2x99 --against onnxruntime").Against
	if c == nil || c.Version == "" || c.Ratio != c.ConvtuneMS/c.PeerMS || c.Error > 1e-6 {
		t.Errorf("the comparison is %+v", c)
	}
}
