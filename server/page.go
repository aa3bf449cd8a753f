package server

import (
	"bytes"
	"io"
	"net/http"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/labstack/echo/v4"

	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/report"
)

const (
	pagePolicy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'"
	maxPages   = 8
)

// getPage shows the report, and the answer for the shape that its form sent.
func (s *Server) getPage(c echo.Context) error {
	r, err := parseRequest(c, []string{"profile", "operator", "shape", "max_workspace"})
	if err != nil {
		return err
	}
	r.anyWorkload = true
	from, err := s.selection(r.query)
	if err != nil {
		return err
	}
	page, err := s.pages.get(s.config.Store, from)
	if err != nil {
		return err
	}
	status, form := http.StatusOK, report.Form{Profile: r.Profile, Operator: r.Operator, Shape: r.shape, MaxWorkspace: r.options().MaxWorkspace}
	if r.shape != "" { // past the cache, since a person's query is not traffic to refine for
		if err := form.Try(from.Resolver); err != nil {
			status, form.Error = describe(err)
		}
	}
	return writePage(c, status, func(w io.Writer) error { return page.Write(w, report.Frame{Profiles: s.summaries(), Form: &form}) })
}

func (s *Server) summaries() []resolve.Summary {
	return resolve.Summaries(s.view.Load().snap, machine.This())
}

// writeErrorPage is for a person. Only one who has given the token sees the profiles.
func (s *Server) writeErrorPage(c echo.Context, status int, text string) error {
	var profiles []resolve.Summary
	if status == http.StatusUnauthorized {
		text = "Reload this page, and give the server's token as the password, with any user name."
	} else {
		profiles = s.summaries()
	}
	return writePage(c, status, func(w io.Writer) error { return report.WriteError(w, http.StatusText(status), text, profiles) })
}

func writePage(c echo.Context, status int, write func(io.Writer) error) error {
	var html bytes.Buffer
	if err := write(&html); err != nil {
		return err
	}
	c.Response().Header().Set(echo.HeaderContentSecurityPolicy, pagePolicy)
	return c.HTMLBlob(status, html.Bytes())
}

// pageCache keeps the reports of the latest selections. Any change to the store makes new ones.
type pageCache struct {
	*lru.Cache[uint64, func() (*report.Page, error)]
}

func newPageCache() *pageCache {
	pages, _ := lru.New[uint64, func() (*report.Page, error)](maxPages) // fails only for a size below 1
	return &pageCache{pages}
}

func (c *pageCache) get(store string, from *selection) (*report.Page, error) {
	build := sync.OnceValues(func() (*report.Page, error) { return report.Build(report.From(store, from.Resolver)) })
	if earlier, ok, _ := c.PeekOrAdd(from.id, build); ok {
		build = earlier
	}
	return build()
}
