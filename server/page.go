package server

import (
	"bytes"
	"net/http"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/labstack/echo/v4"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/report"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/internal/store"
)

const (
	pagePolicy  = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'"
	pageTimeout = 10 * time.Minute // building a report trains its baselines
	maxPages    = 8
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
	_ = http.NewResponseController(c.Response().Writer).SetWriteDeadline(time.Now().Add(pageTimeout))
	page, err := s.pages.get(from)
	if err != nil {
		return err
	}
	status, form := http.StatusOK, report.Form{Profile: r.Profile, Shape: r.shape}
	if r.shape != "" {
		if form.Decision, err = explainShape(from, r.shape); err != nil {
			status, form.Error = describe(err)
		}
	}
	var html bytes.Buffer
	if err := page.Write(&html, &form); err != nil {
		return err
	}
	c.Response().Header().Set(echo.HeaderContentSecurityPolicy, pagePolicy)
	return c.HTMLBlob(status, html.Bytes())
}

// explainShape leaves the cache alone, since a person's query is not traffic to refine for.
func explainShape(from *selection, text string) (*resolve.Decision, error) {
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
	pages *lru.Cache[pageKey, *report.Page]
}

type pageKey struct {
	scope store.Scope
	model string // the version
}

func newPageCache() *pageCache {
	pages, _ := lru.New[pageKey, *report.Page](maxPages) // fails only for a size below 1
	return &pageCache{pages: pages}
}

func (c *pageCache) get(from *selection) (*report.Page, error) {
	e, err := from.export()
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	key := pageKey{from.scope, e.Model.Version()}
	if page, ok := c.pages.Get(key); ok {
		return page, nil
	}
	page, err := report.Build(report.From(from.Resolver))
	if err != nil {
		return nil, err
	}
	c.pages.Add(key, page)
	return page, nil
}
