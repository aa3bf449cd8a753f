package cli

import (
	"strings"
	"testing"
)

func TestReportShowsTheEmbeddedModelUntilThereIsAProfile(t *testing.T) {
	t.Chdir(t.TempDir())
	if page := mustRun(t, "report"); !strings.Contains(page, "<h1>embedded</h1>") {
		t.Errorf("without a store the page is %.200q", page)
	}
	const table = "network,c,h,w,m,kh,kw,a_us,b_us\ntiny,8,9,9,8,1,1,50,60\ntiny,8,9,9,8,3,3,90,70\n"
	if r := runCLI(t, table, "import", "-", "--profile", "mine"); r.code != exitOK {
		t.Fatal(r.stderr)
	}
	page := mustRun(t, "report", "--profile", "mine")
	for _, want := range []string{"<h1>mine</h1>", "Gain by network", "140 µs", "no curves"} {
		if !strings.Contains(page, want) {
			t.Errorf("%q is missing from the page", want)
		}
	}
}
