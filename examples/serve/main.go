// Serve mounts the dispatch service in a program's own HTTP server.
//
//	go run ./examples/serve
//	curl 'http://127.0.0.1:8080/convtune/dispatch?shape=1,64,56,56,128,3,3,1,1,1,1,1'
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/convtune/convtune/server"
)

func main() {
	db := flag.String("db", "convtune.db", "the store")
	listen := flag.String("listen", "127.0.0.1:8080", "the address to listen on")
	flag.Parse()

	dispatch, err := server.New(server.Config{Store: *db})
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/convtune/", http.StripPrefix("/convtune", dispatch))

	// Close saves the last decisions, so it comes after the HTTP server has stopped.
	if err := errors.Join(serveUntilInterrupted(*listen), dispatch.Close()); err != nil {
		log.Fatal(err)
	}
}

func serveUntilInterrupted(address string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	web := &http.Server{Addr: address, ReadHeaderTimeout: 5 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- web.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		stop() // a second signal ends the program at once
		return web.Shutdown(context.Background())
	}
}
