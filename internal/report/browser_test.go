//go:build integration

package report

import (
	"context"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"
)

// harness frames the page at one width, since a window cannot be as narrow as a
// phone, and writes what the browser made of it into its own title.
const harness = `<!doctype html><link rel="icon" href="data:,"><title></title>
<iframe src="/page" style="width:%dpx;height:900px;border:0" onload="
const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
all('details').forEach(d => d.open = true);
document.title = JSON.stringify({
	Overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
	Plots: all('svg.plot').filter(s => s.getBoundingClientRect().width > 100 && s.getBBox().height > 50).length,
	Spilled: all('.fork').filter(g => g.getBBox().width > g.children[0].getBBox().width + 0.5).length,
	Foreign: all('img, script').length + this.contentWindow.performance.getEntriesByType('resource').length,
	Heading: page.querySelector('h1').textContent,
})"></iframe>`

type layout struct {
	Overflow, Plots, Spilled, Foreign int
	Heading                           string
}

func TestPageFitsDesktopAndPhone(t *testing.T) {
	for name, tt := range map[string]struct {
		in   Input
		want layout
	}{
		"measured":   {measuredInput(), layout{Plots: 10, Heading: hostile}},
		"long names": {searchedInput(), layout{Plots: 5}},
		"256 leaves": {Input{Model: balanced(256)}, layout{Plots: 4}},
	} {
		page := render(t, tt.in, &Form{Shape: hostile, Error: hostile})
		for _, width := range []int{1280, 360} {
			if got := browse(t, page, width); got != tt.want {
				t.Errorf("%s at %d pixels: got %+v, want %+v", name, width, got, tt.want)
			}
		}
	}
}

func browse(t *testing.T, page string, width int) (got layout) {
	t.Helper()
	mux := http.NewServeMux()
	mux.HandleFunc("/page", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, page) })
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintf(w, harness, width) })
	server := httptest.NewServer(mux)
	defer server.Close()

	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + t.TempDir(), "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium will not start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	dom, err := exec.CommandContext(ctx, "chromium", append(args, server.URL)...).Output()
	if err != nil {
		t.Fatalf("chromium: %v", err)
	}
	title := regexp.MustCompile(`<title>(.*)</title>`).FindSubmatch(dom)
	if title == nil || json.Unmarshal([]byte(html.UnescapeString(string(title[1]))), &got) != nil {
		t.Fatalf("the harness gave no result:\n%s", dom)
	}
	return got
}
