package server_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/labstack/echo/v4"
	"golang.org/x/sync/errgroup"

	"github.com/convtune/convtune"
	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/fuzzer"
	"github.com/convtune/convtune/internal/cpu/machine"
	"github.com/convtune/convtune/internal/decide/resolve"
	"github.com/convtune/convtune/internal/store"
	"github.com/convtune/convtune/internal/testutil"
	"github.com/convtune/convtune/internal/testutil/servertest"
	"github.com/convtune/convtune/profile"
	"github.com/convtune/convtune/server"
)

const connections = 16

// scaled lets -short check that the benchmarks run.
func scaled(n int) int {
	if testing.Short() {
		return n / 50
	}
	return n
}

// nthShape is distinct for each n.
func nthShape(n int64) conv.Shape {
	return conv.Shape{
		N: 1, C: int(8 + n%500), M: int(8 + n/500%500), H: int(7 + n/250_000), W: 28,
		KH: 3, KW: 3, SH: 1, SW: 1, PH: 1, PW: 1, Groups: 1, DH: 1, DW: 1,
	}
}

// realStore has a full-sized model, and so many measured shapes.
func realStore(b *testing.B, count int64) *store.Store {
	shapes := make([]conv.Shape, count)
	for n := range count {
		shapes[n] = nthShape(n)
	}
	return storeOf(b, shapes)
}

func storeOf(b *testing.B, shapes []conv.Shape) *store.Store {
	st, m := store.New(b.TempDir()+"/convtune.db"), resolve.EmbeddedModel(conv.NCHW)
	servertest.Update(b, st, func(tx *store.Tx) error {
		p, err := tx.Ensure(profile.Profile{Name: here, Machine: machine.This(), Backends: m.Info().Backends})
		for n := 0; n < len(shapes) && err == nil; n++ {
			s := profile.Sample{Shape: shapes[n]}
			for i, backend := range p.Backends {
				us := float64(n) + float64(i+1)/3
				s.Measurements = append(s.Measurements, profile.Measurement{Backend: backend.Name, Status: profile.OK, TimeUS: us, SpreadUS: us / 50, SetupUS: us / 7, Runs: 5})
			}
			err = tx.Add(here, s)
		}
		if err != nil {
			return err
		}
		return tx.SetModel(here, m, nil)
	})
	return st
}

// load sends requests on kept-alive connections, and returns the time and the last
// reply's size. It is far lighter than net/http's client, whose cost would hide the server's.
func load(b *testing.B, url string, requests int, next func() conv.Shape) (time.Duration, int) {
	var clients errgroup.Group
	var size atomic.Int64
	start := time.Now()
	for range connections {
		clients.Go(func() error {
			c, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
			if err != nil {
				return err
			}
			defer c.Close()
			in := bufio.NewReader(c)
			for range requests / connections {
				if _, err := c.Write([]byte("GET /dispatch?shape=" + next().String() + " HTTP/1.1\r\nHost: bench\r\n\r\n")); err != nil {
					return err
				}
				n, err := skipReply(in)
				if err != nil {
					return err
				}
				size.Store(int64(n))
			}
			return nil
		})
	}
	if err := clients.Wait(); err != nil {
		b.Fatal(err)
	}
	return time.Since(start), int(size.Load())
}

func skipReply(in *bufio.Reader) (size int, err error) {
	line, err := in.ReadSlice('\n')
	if !bytes.HasPrefix(line, []byte("HTTP/1.1 200")) {
		return 0, fmt.Errorf("the reply starts %q: %w", line, err)
	}
	for err == nil && len(line) > 2 {
		if length, ok := bytes.CutPrefix(line, []byte("Content-Length: ")); ok {
			size, _ = strconv.Atoi(string(bytes.TrimSpace(length)))
		}
		line, err = in.ReadSlice('\n')
	}
	if err != nil {
		return 0, err
	}
	return in.Discard(size)
}

// BenchmarkLoopback sets the server's throughput against that of a bare echo
// handler with a reply of the same size. The two take turns. The server starts
// each round with the cache that it saved, and is stopped for the peer's round so
// that its saving slows only itself.
func BenchmarkLoopback(b *testing.B) {
	round := scaled(100_000)
	for name, period := range map[string]int64{"repeated": 200, "new": 1 << 62} {
		b.Run(name, func(b *testing.B) {
			var n atomic.Int64
			next := func() conv.Shape { return nthShape(n.Add(1) % period) }
			config := server.Config{Store: realStore(b, 0).Path()}
			serveRound := func() (time.Duration, int) {
				s := servertest.Start(b, config)
				defer s.Stop()
				return load(b, s.URL, round, next)
			}
			_, size := serveRound() // fills the cache
			e, body := echo.New(), bytes.Repeat([]byte(" "), size)
			e.GET("/dispatch", func(c echo.Context) error { return c.JSONBlob(http.StatusOK, body) })
			bare := httptest.NewServer(e)
			defer bare.Close()
			var ours, theirs time.Duration
			for b.Loop() {
				took, _ := serveRound()
				ours += took
				took, _ = load(b, bare.URL, round, next)
				theirs += took
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(b.N*round)/ours.Seconds(), "requests/s")
			b.ReportMetric(theirs.Seconds()/ours.Seconds(), "of-bare-echo")
		})
	}
}

// BenchmarkMillionShapes reports the live heap and the file after each quarter
// of a million distinct shapes.
func BenchmarkMillionShapes(b *testing.B) {
	for b.Loop() {
		st := realStore(b, 0)
		s := servertest.Start(b, server.Config{Store: st.Path()})
		var n atomic.Int64
		for quarter := 1; quarter <= 4; quarter++ {
			load(b, s.URL, scaled(250_000), func() conv.Shape { return nthShape(n.Add(1)) })
			time.Sleep(2 * time.Second) // for the save
			runtime.GC()
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			file, err := os.Stat(st.Path())
			if err != nil {
				b.Fatal(err)
			}
			b.ReportMetric(float64(memory.HeapAlloc)/1e6, fmt.Sprintf("heap-MB@%d/4", quarter))
			b.ReportMetric(float64(file.Size())/1e6, fmt.Sprintf("file-MB@%d/4", quarter))
		}
		s.Stop()
	}
}

// BenchmarkStart times a server from nothing to its first replies, on 500,000 measured shapes.
func BenchmarkStart(b *testing.B) {
	path := realStore(b, int64(scaled(500_000))).Path()
	for b.Loop() {
		s := servertest.Start(b, server.Config{Store: path})
		load(b, s.URL, connections, func() conv.Shape { return nthShape(1) })
		s.Stop()
	}
}

// BenchmarkExplain times a batch of 200 explained shapes among 200,000 fuzzed ones.
// The first batch after a change to the profile also builds its index.
func BenchmarkExplain(b *testing.B) {
	shapes := testutil.Must(fuzzer.Shapes(1, scaled(200_000)+200, fuzzer.Bounds{}))
	asked := testutil.Must(json.Marshal(echo.Map{"shapes": shapes[:200], "explain": true}))
	config := server.Config{Store: storeOf(b, shapes[200:]).Path()}
	var took [2]time.Duration
	for b.Loop() {
		s := servertest.Start(b, config)
		for i := range took {
			start := time.Now()
			reply := testutil.Must(http.Post(s.URL+"/dispatch", echo.MIMEApplicationJSON, bytes.NewReader(asked))) //nolint:bodyclose // it is, below
			if _, err := io.Copy(io.Discard, reply.Body); errors.Join(err, reply.Body.Close()) != nil || reply.StatusCode != http.StatusOK {
				b.Fatal(reply.Status, err)
			}
			took[i] += time.Since(start)
		}
		s.Stop()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took[0].Seconds()/float64(b.N), "s/first-batch")
	b.ReportMetric(took[1].Seconds()/float64(b.N), "s/later-batch")
}

// BenchmarkRefresh reports the bytes of a client's first copy of 200,000 measured
// shapes, and those of its refresh after one pin.
func BenchmarkRefresh(b *testing.B) {
	st := realStore(b, int64(scaled(200_000)))
	s := servertest.Start(b, server.Config{Store: st.Path()})
	var received atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(testutil.Must(url.Parse(s.URL)))
	proxy.ModifyResponse = func(r *http.Response) error {
		body, err := io.ReadAll(r.Body)
		received.Add(int64(len(body)))
		r.Body = io.NopCloser(bytes.NewReader(body))
		return err
	}
	front := httptest.NewServer(proxy)
	defer front.Close()
	client := testutil.Must(convtune.NewClient(b.Context(), convtune.ClientConfig{URL: front.URL, Refresh: 50 * time.Millisecond, HTTPClient: front.Client()}))
	defer client.Close()
	whole := received.Swap(0)
	for n := int64(0); b.Loop(); n++ {
		servertest.Update(b, st, func(tx *store.Tx) error { return tx.Pin(here, nthShape(n), "native") })
		servertest.Eventually(b, "the pin", func() bool { return testutil.Must(client.Decide(nthShape(n))).Source == "pinned" })
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(whole), "B/copy")
	b.ReportMetric(float64(received.Load())/float64(b.N), "B/pin")
}
