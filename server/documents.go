package server

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/convtune/convtune/internal/machine"
	"github.com/convtune/convtune/internal/plain"
	"github.com/convtune/convtune/internal/resolve"
	"github.com/convtune/convtune/internal/snapshot"
	"github.com/convtune/convtune/model"
	"github.com/convtune/convtune/model/export"
)

// warningHeader carries the warnings of a reply whose body has no place for them.
const warningHeader = "Convtune-Warning"

var exporters = map[string]func(*model.Model, export.Options) ([]byte, error){
	"go": export.Go, "c": export.C, "python": export.Python, "torch": export.Torch,
}

func (s *Server) getModel(c echo.Context) error {
	r, err := parseRequest(c, selecting())
	if err != nil {
		return err
	}
	m, err := s.model(c, r.query)
	if err != nil {
		return err
	}
	return sendTagged(c, m.Model.Version(), func() error {
		file, err := m.Model.MarshalJSON()
		if err != nil {
			return err
		}
		return c.JSONBlob(http.StatusOK, file)
	})
}

func (s *Server) getExport(c echo.Context) error {
	r, err := parseRequest(c, selecting("format", "package"))
	if err != nil {
		return err
	}
	write, ok := exporters[cmp.Or(r.format, "go")]
	if !ok {
		return badRequest("format is %.20q, but must be go, c, python or torch; /model has the model file", r.format)
	}
	m, err := s.model(c, r.query)
	if err != nil {
		return err
	}
	code, err := write(m.Model, export.Options{Package: r.pkg, Profile: m.From})
	if err != nil {
		return badRequest("%v", err)
	}
	return sendTagged(c, fmt.Sprintf("%.8x", sha256.Sum256(code)), func() error {
		return c.Blob(http.StatusOK, echo.MIMETextPlainCharsetUTF8, code)
	})
}

// model returns the model that answers a query, and adds its warnings to the reply.
func (s *Server) model(c echo.Context, q query) (resolve.Model, error) {
	from, err := s.selection(q)
	if err != nil {
		return resolve.Model{}, err
	}
	m, warnings, err := from.model()
	for _, warning := range warnings {
		c.Response().Header().Add(warningHeader, plain.Line(warning))
	}
	return m, err
}

func (s *Server) getSnapshot(c echo.Context) error {
	r, err := parseRequest(c, []string{"profile"})
	if err != nil {
		return err
	}
	v, name := s.view.Load(), cmp.Or(r.Profile, s.config.Profile)
	if name != "" {
		if _, err := v.snap.Find(name); err != nil {
			return err
		}
	}
	if strings.HasSuffix(name, snapshot.PreviousSuffix) {
		return badRequest("%s is a profile's past, which clients cannot follow", name)
	}
	return sendTagged(c, fmt.Sprintf("%x", v.id), func() error {
		c.Response().Header().Set(echo.HeaderContentType, "application/jsonl")
		return snapshot.Write(c.Response(), snapshot.Copy{Snapshot: *v.snap, Profile: name})
	})
}

func (s *Server) getProfiles(c echo.Context) error {
	summaries := resolve.Summaries(s.view.Load().snap, machine.This())
	if s.config.Profile != "" {
		for i := range summaries {
			summaries[i].Default = summaries[i].Name == s.config.Profile
		}
	}
	return c.JSON(http.StatusOK, echo.Map{"profiles": summaries})
}

// sendTagged calls send, unless the client already has the version with this tag.
func sendTagged(c echo.Context, tag string, send func() error) error {
	tag = `"` + tag + `"`
	c.Response().Header().Set("ETag", tag)
	c.Response().Header().Set("Cache-Control", "no-cache")
	for had := range strings.SplitSeq(c.Request().Header.Get("If-None-Match"), ",") {
		if had = strings.TrimPrefix(strings.TrimSpace(had), "W/"); had == tag || had == "*" {
			return c.NoContent(http.StatusNotModified)
		}
	}
	return send()
}
