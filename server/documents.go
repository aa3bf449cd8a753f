package server

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
	"github.com/convtune/convtune/internal/text"
	"github.com/convtune/convtune/model/export"
)

// warningHeader carries the warnings of a reply whose body has no place for them.
const warningHeader = "Convtune-Warning"

func (s *Server) getModel(c echo.Context) error {
	r, err := parseRequest(c, withSelection())
	if err != nil {
		return err
	}
	e, err := s.export(c, r.query, (*resolve.Resolver).ForFile)
	if err != nil {
		return err
	}
	file, err := e.Model.MarshalJSON()
	if err != nil {
		return err
	}
	return serveFile(c, echo.MIMEApplicationJSON, e.Model.Version(), file)
}

func (s *Server) getExport(c echo.Context) error {
	r, err := parseRequest(c, withSelection("format", "package"))
	if err != nil {
		return err
	}
	e, err := s.export(c, r.query, func(from *resolve.Resolver, e *resolve.Export) {
		from.ForCode(e, nil, func(string) bool { return true })
	})
	if err != nil {
		return err
	}
	code, err := export.Code(cmp.Or(r.format, "go"), e.Model,
		export.Options{Package: r.pkg, Profile: e.Profile, Doubts: e.Doubts, ShapeAnswers: e.Answers, Backends: e.Backends})
	if err != nil {
		return badRequest("%v", err)
	}
	return serveFile(c, echo.MIMETextPlainCharsetUTF8, fmt.Sprintf("%.8x", sha256.Sum256(code)), code)
}

// export returns the model that a query selects, and adds its warnings to the reply.
func (s *Server) export(c echo.Context, q query, finish func(*resolve.Resolver, *resolve.Export)) (resolve.Export, error) {
	from, err := s.selection(q)
	if err != nil {
		return resolve.Export{}, err
	}
	e, err := from.ServedModel()
	if err == nil {
		finish(from.Resolver, &e)
	}
	for _, warning := range e.Warnings {
		c.Response().Header().Add(warningHeader, text.Line(warning))
	}
	return e, err
}

func (s *Server) getSnapshot(c echo.Context) error {
	r, err := parseRequest(c, []string{"profile"})
	if err != nil {
		return err
	}
	v := s.view.Load()
	snap, name := v.snap, cmp.Or(r.Profile, s.config.Profile)
	if name != "" {
		if _, err := snap.Find(name); err != nil {
			return err
		}
	}
	if strings.HasSuffix(name, snapshot.PreviousSuffix) {
		return badRequest("%s is a profile's past, which clients cannot follow", name)
	}
	readsDeltas := c.Request().Header.Get(snapshot.DeltaHeader) == snapshot.DeltaName
	sent := snapshot.Copy{Snapshot: *snap, Profile: name, MayChoose: r.Profile == "", Seniority: v.seniority}
	c.Response().Header().Set(echo.HeaderVary, snapshot.DeltaHeader)
	// What is sent for a version depends on the program and the request too.
	sender := fmt.Sprintf("%x-", hash(programHash(), name, readsDeltas, sent.MayChoose, sent.Seniority))
	// A snapshot may be too large to hold as text, which http.ServeContent would need.
	tag, known := setETag(c, sender+snap.Version), c.Request().Header.Get("If-None-Match")
	if known == "*" || strings.Contains(known, tag) {
		return c.NoContent(http.StatusNotModified)
	}
	var delta snapshot.Delta
	if _, version, ours := strings.Cut(known, sender); ours && readsDeltas {
		delta = snap.Since(strings.TrimSuffix(version, `"`))
	}
	c.Response().Header().Set(echo.HeaderContentType, "application/jsonl")
	if delta != nil {
		c.Response().Header().Set("IM", snapshot.DeltaName)
		c.Response().WriteHeader(http.StatusIMUsed)
	}
	return snapshot.Write(c.Response(), sent, delta)
}

func (s *Server) getProfiles(c echo.Context) error {
	summaries, name := s.summaries(), s.config.Profile
	if from, err := s.selection(query{}); err == nil {
		name = cmp.Or(name, from.Profile.Name)
	}
	for i := range summaries {
		summaries[i].Default = summaries[i].Name == name
	}
	return c.JSON(http.StatusOK, echo.Map{"profiles": summaries})
}

// serveFile sends a file, unless the client already has this version.
func serveFile(c echo.Context, contentType, version string, file []byte) error {
	setETag(c, version)
	c.Response().Header().Set(echo.HeaderContentType, contentType)
	http.ServeContent(c.Response(), c.Request(), "", time.Time{}, bytes.NewReader(file))
	return nil
}

func setETag(c echo.Context, version string) string {
	tag := `"` + version + `"`
	c.Response().Header().Set("ETag", tag)
	c.Response().Header().Set(echo.HeaderCacheControl, "no-cache")
	return tag
}
