package server

// WithCacheSize returns c with a cache that a test can fill.
func (c Config) WithCacheSize(n int) Config {
	c.cacheSize = n
	return c
}
