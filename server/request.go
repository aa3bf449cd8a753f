package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/decide/snapshot"
)

const (
	maxHeaderBytes = 64 << 10
	maxBodyBytes   = 2 << 20
	maxBatch       = 10_000
	maxExplained   = 200
)

// request holds a route's parameters and body.
type request struct {
	query
	Shapes  []literal `json:"shapes"`
	Explain bool      `json:"explain"`
	Partial bool      `json:"partial"`
	// MaxWorkspace is no part of the query, so that all limits share a selection.
	MaxWorkspace *workspace `json:"max_workspace"`

	shape, format, pkg string
}

func (r *request) options() resolve.Options {
	return resolve.Options{Explain: r.Explain, MaxWorkspace: (*int64)(r.MaxWorkspace)}
}

// workspace is a number of bytes, which a URL and a body write alike.
type workspace int64

func (w *workspace) UnmarshalJSON(text []byte) error {
	n, err := strconv.ParseUint(string(text), 10, 63)
	if *w = workspace(n); err != nil {
		return badRequest("max_workspace is %.30q, but must be a whole number of bytes from 0", text)
	}
	return nil
}

// withSelection adds the parameters that select a profile to a route's own.
func withSelection(names ...string) []string {
	return append(names, "profile", "backends", "cpu", "threads", "layout", "operator", "pass", "dtype", "device")
}

// parseRequest reads the URL's parameters. It refuses unknown ones, since a
// misspelt setting would otherwise get another profile's answer in silence.
func parseRequest(c echo.Context, known []string) (r request, err error) {
	values, err := url.ParseQuery(c.Request().URL.RawQuery)
	if err != nil {
		return r, badRequest("the query is malformed: %v", err)
	}
	for name, given := range values {
		switch {
		case !slices.Contains(known, name):
			return r, badRequest("unknown parameter %.40q; %s takes %s", name, c.Path(), strings.Join(known, ", "))
		case len(given) > 1:
			return r, badRequest("%s is given %d times, but may be given once", name, len(given))
		case given[0] == "" && c.Path() == "/": // a form sends its blank fields too
			continue
		}
		if err := r.set(name, given[0]); err != nil {
			return r, err
		}
	}
	return r, nil
}

func (r *request) set(name, value string) (err error) {
	switch name {
	case "shape":
		r.shape = value
	case "profile":
		r.Profile = value
	case "backends":
		return r.Backends.set(resolve.ParseBackends(value))
	case "cpu":
		r.CPU = value
	case "layout":
		r.Layout = value
	case "dtype":
		r.DType = value
	case "operator":
		r.Operator = value
	case "pass":
		r.Pass = value
	case "device":
		r.Device = value
	case "format":
		r.format = value
	case "package":
		r.pkg = value
	case "threads":
		if r.Threads, err = strconv.Atoi(value); err != nil || r.Threads < 1 {
			return badRequest("threads is %.20q, but must be a whole number from 1", value)
		}
	case "max_workspace":
		r.MaxWorkspace = new(workspace)
		err = r.MaxWorkspace.UnmarshalJSON([]byte(value))
	case "explain":
		r.Explain, err = parseSwitch(name, value)
	case "partial":
		r.Partial, err = parseSwitch(name, value)
	}
	return err
}

func parseSwitch(name, value string) (bool, error) {
	on, err := strconv.ParseBool(value)
	if err != nil {
		return false, badRequest("%s is %.20q, but must be 1 or 0", name, value)
	}
	return on, nil
}

// readBatch adds what the body says to r.
func (r *request) readBatch(c echo.Context) error {
	const form = `{"shapes":["1,64,56,56,128,3,3,1,1,1,1,1"]}`
	err := error(&http.MaxBytesError{})
	if c.Request().ContentLength <= maxBodyBytes {
		err = decodeStrictly(http.MaxBytesReader(c.Response().Writer, c.Request().Body, maxBodyBytes), r)
	}
	_, overlong := errors.AsType[*http.MaxBytesError](err)
	wrong, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case overlong:
		return tooLarge("the body may have at most %d bytes", maxBodyBytes)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return echo.NewHTTPError(http.StatusRequestTimeout, "the body did not arrive in time")
	case errors.Is(err, snapshot.ErrMismatch), errors.As(err, new(*echo.HTTPError)):
		return err
	case mistyped:
		return badRequest("the body must be like %s, but has an unexpected %s at byte %d", form, wrong.Value, wrong.Offset)
	case err != nil:
		return badRequest("the body must be like %s: %.200v", form, err)
	case r.Shapes == nil:
		return badRequest("the body must be like %s, but shapes is missing", form)
	case len(r.Shapes) > maxBatch:
		return tooLarge("the batch has %d shapes, but may have at most %d", len(r.Shapes), maxBatch)
	case r.Explain && len(r.Shapes) > maxExplained:
		return tooLarge("the batch has %d shapes, but with explain may have at most %d", len(r.Shapes), maxExplained)
	}
	return nil
}

func decodeStrictly(body io.Reader, into any) error {
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	in := json.NewDecoder(bytes.NewReader(data))
	in.DisallowUnknownFields()
	if err := in.Decode(into); err != nil {
		return err
	}
	if len(bytes.TrimSpace(data[in.InputOffset():])) > 0 {
		return errors.New("something follows the object")
	}
	return nil
}
