package server

import (
	"bytes"
	"net/http"
	"sync"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/report"
	"github.com/convtune/convtune/internal/resolve"
)

const (
	pagePolicy   = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'"
	pageDeadline = 10 * time.Minute // building a report trains its baselines
	maxPages     = 8
)

// getPage shows the report, and the answer for the shape that its form sent.
func (s *Server) getPage(c echo.Context) error {
	r, err := parseRequest(c, []string{"profile", "shape"})
	if err != nil {
		return err
	}
	from, err := s.selection(r.query)
	if err != nil {
		return err
	}
	_ = http.NewResponseController(c.Response().Writer).SetWriteDeadline(time.Now().Add(pageDeadline))
	page, err := s.pages.get(from)
	if err != nil {
		return err
	}
	status, trial := http.StatusOK, report.Trial{Profile: r.Profile, Shape: r.shape}
	if r.shape != "" {
		if trial.Decision, err = try(from, r.shape); err != nil {
			status, trial.Error = describe(err)
		}
	}
	var html bytes.Buffer
	if err := page.Write(&html, &trial); err != nil {
		return err
	}
	c.Response().Header().Set(echo.HeaderContentSecurityPolicy, pagePolicy)
	return c.HTMLBlob(status, html.Bytes())
}

// try is no runtime's traffic, so it leaves the cache alone.
func try(from *selection, text string) (*resolve.Decision, error) {
	shape, err := conv.Parse(text)
	if err != nil {
		return nil, err
	}
	d, err := from.Decide(shape, resolve.Options{Explain: true})
	if err != nil {
		return nil, err
	}
	return &d, nil
}

// pageCache builds one report at a time, and keeps it until its model changes.
type pageCache struct {
	mu    sync.Mutex
	pages map[[2]string]*report.Page // by scope and model version
}

func (c *pageCache) get(from *selection) (*report.Page, error) {
	m, _, err := from.model()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	key := [2]string{from.scope, m.Model.Version()}
	if page := c.pages[key]; page != nil {
		return page, nil
	}
	page, err := report.Build(report.From(from.Resolver))
	if err != nil {
		return nil, err
	}
	if c.pages == nil || len(c.pages) == maxPages {
		c.pages = map[[2]string]*report.Page{}
	}
	c.pages[key] = page
	return page, nil
}
