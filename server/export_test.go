package server

import (
	"testing"

	"github.com/labstack/echo/v4"
)

// WithCacheSize returns c with a cache that a test can fill.
func (c Config) WithCacheSize(n int) Config {
	c.cacheSize = n
	return c
}

// UpgradeProgram makes later servers of a test take this program for another one.
func UpgradeProgram(t *testing.T) {
	old := programHash
	programHash = func() uint64 { return old() + 1 }
	t.Cleanup(func() { programHash = old })
}

// AddRoute gives the server another route.
func (s *Server) AddRoute(path string, handler echo.HandlerFunc) {
	s.handler.(*echo.Echo).GET(path, handler)
}
