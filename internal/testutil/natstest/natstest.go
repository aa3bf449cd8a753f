// Package natstest runs the nats-server on PATH for tests and benchmarks, on a
// loopback port of its own.
package natstest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const startTimeout = time.Minute

// Server is a nats-server process.
type Server struct {
	config, port string
	process      *exec.Cmd
}

// JetStream returns the configuration that turns JetStream on, with its files in dir
// and any further settings of its block.
func JetStream(dir string, settings ...string) string {
	return fmt.Sprintf("jetstream { store_dir: %q\n%s\n}\n", dir, strings.Join(settings, "\n"))
}

// Start writes config into dir, and starts a server with it.
func Start(dir, config string) (*Server, error) {
	s := &Server{config: filepath.Join(dir, "nats.conf"), port: "-1"}
	return s, s.Reconfigure(config)
}

// Reconfigure restarts the server with another configuration.
func (s *Server) Reconfigure(config string) error {
	if err := os.WriteFile(s.config, []byte(config), 0o600); err != nil {
		return err
	}
	return s.Restart()
}

// Address returns the host and port.
func (s *Server) Address() string { return "127.0.0.1:" + s.port }

// URL returns the URL, without credentials.
func (s *Server) URL() string { return "nats://" + s.Address() }

// Kill ends the process without warning.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Kill() // it may have ended by itself
		_ = s.process.Wait()
		s.process = nil
	}
}

// Restart kills the process, and returns when a new one listens on the same port.
func (s *Server) Restart() error {
	s.Kill()
	process := exec.Command("nats-server", "-c", s.config, "-a", "127.0.0.1", "-p", s.port)
	log, err := process.StderrPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	s.process = process
	defer time.AfterFunc(startTimeout, func() { _ = process.Process.Kill() }).Stop()

	lines := bufio.NewScanner(log)
	var last string
	for lines.Scan() {
		last = lines.Text()
		if _, port, ok := strings.Cut(last, "client connections on 127.0.0.1:"); ok {
			s.port = port
		}
		if strings.HasSuffix(last, "Server is ready") {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return nil
		}
	}
	s.Kill()
	return fmt.Errorf("nats-server did not start: %s", last)
}
