package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"
	"github.com/labstack/echo/v4/middleware"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
)

// statusClientLeft is nginx's code for it. Only the metrics show it.
const statusClientLeft = 499

//go:embed openapi.json
var openAPI []byte

func (s *Server) routes() *echo.Echo {
	e := echo.New()
	e.HTTPErrorHandler = s.writeError
	e.Use(s.metrics.observe, middleware.RecoverWithConfig(middleware.RecoverConfig{DisableStackAll: true, LogErrorFunc: s.warnOfPanic}))
	if s.config.Token != "" {
		e.Use(requireToken(s.config.Token))
	}
	e.POST("/dispatch", s.postDispatch)
	for path, handler := range map[string]echo.HandlerFunc{
		"/":             s.getPage,
		"/dispatch":     s.getDispatch,
		"/model":        s.getModel,
		"/export":       s.getExport,
		"/snapshot":     s.getSnapshot,
		"/profiles":     s.getProfiles,
		"/metrics":      s.metrics.handler(),
		"/healthz":      func(c echo.Context) error { return c.JSON(http.StatusOK, echo.Map{"status": "ok"}) },
		"/openapi.json": func(c echo.Context) error { return c.JSONBlob(http.StatusOK, openAPI) },
	} {
		e.Match([]string{http.MethodGet, http.MethodHead}, path, handler)
		s.metrics.requests.WithLabelValues(path, "200")
	}
	return e
}

// warnOfPanic tells the operator the cause, and the client only that there was a fault.
func (s *Server) warnOfPanic(c echo.Context, cause error, stack []byte) error {
	s.config.Warn(fmt.Sprintf("panic on %.200s: %v\n%s", c.Request().RequestURI, cause, stack))
	return echo.ErrInternalServerError
}

// requireToken accepts a bearer token, or the same as a browser's basic password.
func requireToken(token string) echo.MiddlewareFunc {
	want := sha256.Sum256([]byte(token)) // hashes hide the length too
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			_, given, isBasic := c.Request().BasicAuth()
			if scheme, rest, _ := strings.Cut(c.Request().Header.Get("Authorization"), " "); !isBasic && strings.EqualFold(scheme, "Bearer") {
				given = strings.TrimSpace(rest)
			}
			got := sha256.Sum256([]byte(given))
			if subtle.ConstantTimeCompare(got[:], want[:]) == 1 || c.Path() == "/healthz" {
				return next(c)
			}
			c.Response().Header()["Www-Authenticate"] = []string{`Bearer realm="convtune"`, `Basic realm="convtune"`}
			return echo.NewHTTPError(http.StatusUnauthorized, "the token is missing or wrong; send it as Authorization: Bearer TOKEN")
		}
	}
}

func badRequest(format string, args ...any) error {
	return echo.NewHTTPError(http.StatusBadRequest, fmt.Sprintf(format, args...))
}

func tooLarge(format string, args ...any) error {
	return echo.NewHTTPError(http.StatusRequestEntityTooLarge, fmt.Sprintf(format, args...))
}

// describe gives an error its status and its text.
func describe(err error) (status int, text string) {
	if known, ok := errors.AsType[*echo.HTTPError](err); ok {
		return known.Code, fmt.Sprint(known.Message)
	}
	switch {
	case errors.Is(err, context.Canceled):
		return statusClientLeft, err.Error()
	case errors.Is(err, snapshot.ErrNoProfile), errors.Is(err, resolve.ErrNoModel):
		return http.StatusNotFound, err.Error()
	case errors.Is(err, conv.ErrShape), errors.Is(err, snapshot.ErrMismatch), errors.Is(err, resolve.ErrNoBackend):
		return http.StatusBadRequest, err.Error()
	}
	return http.StatusInternalServerError, err.Error()
}

// writeError ignores a failure to write, since the client has then gone.
func (s *Server) writeError(err error, c echo.Context) {
	switch status, text := describe(err); {
	case c.Response().Committed:
	case c.Path() == "/" && !strings.Contains(c.Request().Header.Get("Accept"), "json"):
		_ = s.writeErrorPage(c, status, text)
	default:
		_ = c.JSON(status, echo.Map{"error": text})
	}
}
