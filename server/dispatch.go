package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/profile"
)

var (
	singleParameters = withSelection("shape", "explain", "max_workspace")
	batchParameters  = withSelection("explain", "partial", "max_workspace")
)

func (s *Server) getDispatch(c echo.Context) error {
	r, err := parseRequest(c, singleParameters)
	if err != nil {
		return err
	}
	from, err := s.selection(r.query)
	if err != nil {
		return err
	}
	if r.shape == "" {
		return badRequest("shape is missing; try /dispatch?%s", from.Profile.ExampleQuery())
	}
	shape, err := from.Profile.Op().Parse(r.shape)
	if err != nil {
		return from.Suggest(err)
	}
	reply, err := s.prepare(from, shape, r.options())
	if err != nil {
		return err
	}
	return c.JSONBlob(http.StatusOK, append(s.commit(reply), '\n'))
}

// postDispatch answers from one snapshot: for all of a batch or for none, unless
// it may be partial.
func (s *Server) postDispatch(c echo.Context) error {
	r, err := parseRequest(c, batchParameters)
	if err != nil {
		return err
	}
	if err := r.readBatch(c); err != nil {
		return err
	}
	from, err := s.selection(r.query)
	if err != nil {
		return err
	}
	// Nothing counts as served until every shape is known to have an answer.
	replies := make([]reply, len(r.Shapes))
	for i, given := range r.Shapes {
		if err := c.Request().Context().Err(); err != nil {
			return err
		}
		shape, err := given.parse(from.Profile.Op())
		name := given.String
		if err == nil {
			replies[i], err = s.prepare(from, shape, r.options())
			name = shape.String
		}
		if err != nil && !r.Partial {
			return fmt.Errorf("shapes[%d]: %w", i, err)
		} else if err != nil {
			replies[i].failure = &resolve.Failure{Shape: name(), Error: err.Error()}
		}
	}
	decisions := make([]any, len(replies))
	for i, reply := range replies {
		if decisions[i] = reply.failure; reply.failure == nil {
			decisions[i] = json.RawMessage(s.commit(reply))
		}
	}
	return c.JSON(http.StatusOK, echo.Map{"decisions": decisions})
}

// reply is an answer that does not count as served yet.
type reply struct {
	answer
	json    []byte           // the answer's, unless an explanation was asked for
	failure *resolve.Failure // stands in its place
}

// prepare takes a shape's decision from the cache, or else makes it. Explanations
// depend on every measurement, so they are never cached.
func (s *Server) prepare(from *selection, shape profile.Shape, o resolve.Options) (reply, error) {
	a, valid := s.cache.find(from, shape, o.MaxWorkspace)
	if valid && !o.Explain {
		return reply{answer: a, json: a.Decision}, nil
	}
	d, err := from.Decide(shape, o)
	if err != nil {
		return reply{}, err
	}
	text, err := encode(&d)
	a.Source, a.Digest, a.Decision = string(d.Source), digest(&d), text
	if o.Explain && err == nil {
		d.Explain = nil
		a.Decision, err = encode(&d)
	}
	return reply{answer: a, json: text}, err
}

// commit counts r as served, and returns a copy of its JSON with cached set right.
func (s *Server) commit(r reply) []byte {
	cached := s.cache.record(r.answer)
	s.metrics.decided(r.Profile, r.Source, cached)
	if !cached {
		return bytes.Clone(r.json)
	}
	// No string can match, since JSON escapes the quotes in it.
	return bytes.Replace(r.json, []byte(`"cached":false`), []byte(`"cached":true`), 1)
}

func encode(d *resolve.Decision) ([]byte, error) {
	var text bytes.Buffer
	out := json.NewEncoder(&text)
	out.SetEscapeHTML(false) // keeps "<=" readable
	err := out.Encode(d)
	return bytes.TrimSpace(text.Bytes()), err
}
