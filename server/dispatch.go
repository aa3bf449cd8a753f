package server

import (
	"fmt"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/internal/resolve"
)

const usualReplyBytes = 512

var (
	singleParameters = selecting("shape", "explain")
	batchParameters  = selecting("explain")
)

func (s *Server) getDispatch(c echo.Context) error {
	r, err := parseRequest(c, singleParameters)
	if err != nil {
		return err
	}
	if r.shape == "" {
		return badRequest("shape is missing; try /dispatch?shape=1,64,56,56,128,3,3,1,1,1,1,1")
	}
	shape, err := conv.Parse(r.shape)
	if err != nil {
		return err
	}
	from, err := s.selection(r.query)
	if err != nil {
		return err
	}
	reply, err := s.answer(from, shape, r.Explain)
	if err != nil {
		return err
	}
	return c.JSONBlob(http.StatusOK, reply)
}

// postDispatch answers for all of a batch or for none, and from one snapshot.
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
	decisions := make([]resolve.Decision, len(r.Shapes))
	for i, text := range r.Shapes {
		shape, err := conv.Parse(string(text))
		if err == nil {
			decisions[i], err = from.Decide(shape, resolve.Options{Explain: r.Explain})
		}
		if err != nil {
			return fmt.Errorf("shapes[%d]: %w", i, err)
		}
	}
	for i := range decisions {
		s.record(from, &decisions[i])
	}
	return c.JSON(http.StatusOK, echo.Map{"decisions": decisions})
}

// answer returns a decision as JSON. A reply is kept from the second time that
// it is given, so shapes that come only once take little memory.
func (s *Server) answer(from *selection, shape conv.Shape, explain bool) ([]byte, error) {
	key := cacheKey{from.scope, shape}
	if !explain {
		if kept, ok := s.cache.reply(key, from.id); ok {
			s.metrics.decided(kept.source, true)
			return kept.json, nil
		}
	}
	d, err := from.Decide(shape, resolve.Options{Explain: explain})
	if err != nil {
		return nil, err
	}
	s.record(from, &d)
	reply, err := appendDecision(make([]byte, 0, usualReplyBytes), &d)
	if reply = append(reply, '\n'); err == nil && d.Cached && !explain {
		s.cache.keep(key, keptReply{from.id, d.Source, reply})
	}
	return reply, err
}

// record counts d as served, and marks it if it was served before.
func (s *Server) record(from *selection, d *resolve.Decision) {
	d.Cached = s.cache.record(cacheKey{from.scope, d.Shape}, d)
	s.metrics.decided(d.Source, d.Cached)
}
