package cli

import (
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/convtune/convtune/internal/text"
)

const (
	barSteps     = 1000
	lineInterval = 5 * time.Second
)

// progress shows long work on standard error: as a bar on a terminal, and as a
// plain line every few seconds elsewhere. Goroutines may share it.
type progress struct {
	app   *app
	title string
	bar   *progressbar.ProgressBar // nil off a terminal

	mu       sync.Mutex
	lastLine time.Time
}

func (a *app) startProgress(title string) *progress {
	p := &progress{app: a, title: title}
	if f, ok := a.stderr.(*os.File); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		p.bar = progressbar.NewOptions(barSteps,
			progressbar.OptionSetWriter(f),
			progressbar.OptionSetWidth(20),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionShowDescriptionAtLineEnd(),
		)
	}
	return p
}

// update says what share of the work is done, from 0 to 1, and how it is going.
func (p *progress) update(share float64, status string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	share = min(max(share, 0), 1)
	if p.bar != nil {
		p.bar.Describe(text.Line(p.title + ": " + status))
		_ = p.bar.Set(min(int(share*barSteps), barSteps-1)) // a full bar is never drawn again
	} else if time.Since(p.lastLine) >= lineInterval {
		p.lastLine = time.Now()
		p.app.notef("%s: %3.0f%%  %s", p.title, 100*share, status)
	}
}

// warn prints a warning without garbling the bar.
func (p *progress) warn(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clear()
	p.app.warn(line)
}

// clear takes the bar off the screen until the next update.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
