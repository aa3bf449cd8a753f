package server

import (
	"cmp"
	"strconv"
	"time"

	"github.com/labstack/echo/v4"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/convtune/convtune/internal/decide/resolve"
)

const readOperation, writeOperation = "read", "write"

// metrics take no label from a request's text, so their number is bounded.
type metrics struct {
	registry    *prometheus.Registry
	requests    *prometheus.HistogramVec
	decisions   *prometheus.CounterVec
	storeErrors *prometheus.CounterVec
}

func newMetrics(s *Server) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), profileCollector{s})
	add := promauto.With(registry)
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "convtune_cache_entries", Help: "Served decisions in the cache."},
		func() float64 { return float64(s.cache.entries.Len()) })
	m := &metrics{
		registry: registry,
		requests: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "convtune_request_duration_seconds", Help: "Time to answer a request.",
			Buckets: []float64{1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1, 10},
		}, []string{"route", "code"}),
		decisions: add.NewCounterVec(prometheus.CounterOpts{
			Name: "convtune_decisions_total", Help: "Decisions served.",
		}, []string{"profile", "source", "cached"}),
		storeErrors: add.NewCounterVec(prometheus.CounterOpts{
			Name: "convtune_store_errors_total", Help: "Failures to read or write the store.",
		}, []string{"operation"}),
	}
	m.storeErrors.WithLabelValues(readOperation)
	m.storeErrors.WithLabelValues(writeOperation)
	m.addProfile(resolve.Embedded)
	return m
}

// addProfile starts a profile's counters at 0. An alert on a counter's increase
// would otherwise miss its first count.
func (m *metrics) addProfile(name string) {
	for _, source := range []resolve.Source{resolve.Pinned, resolve.Measured, resolve.Predicted, resolve.Fallback} {
		m.decisions.WithLabelValues(name, string(source), "false")
		m.decisions.WithLabelValues(name, string(source), "true")
	}
}

func (m *metrics) handler() echo.HandlerFunc {
	return echo.WrapHandler(promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
}

func (m *metrics) decided(profile, source string, cached bool) {
	m.decisions.WithLabelValues(profile, source, strconv.FormatBool(cached)).Inc()
}

func (m *metrics) observe(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		start := time.Now()
		if err := next(c); err != nil {
			c.Error(err)
		}
		m.requests.WithLabelValues(cmp.Or(c.Path(), "other"), strconv.Itoa(c.Response().Status)).Observe(time.Since(start).Seconds())
		return nil
	}
}

var measuredShapes = prometheus.NewDesc("convtune_measured_shapes", "Measured shapes of a profile.", []string{"profile", "model"}, nil)

// profileCollector reports on the profiles as they are at each scrape.
type profileCollector struct{ *Server }

func (profileCollector) Describe(out chan<- *prometheus.Desc) { out <- measuredShapes }

func (c profileCollector) Collect(out chan<- prometheus.Metric) {
	for _, p := range c.view.Load().snap.Profiles {
		version := ""
		if p.Model != nil {
			version = p.Model.Version()
		}
		out <- prometheus.MustNewConstMetric(measuredShapes, prometheus.GaugeValue, float64(p.Measured.Len()), p.Name, version)
	}
}
