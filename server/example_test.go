package server_test

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/convtune/convtune/server"
)

// This mounts the service below /convtune/. Nothing has been tuned, so the
// embedded model answers.
func Example() {
	dir, err := os.MkdirTemp("", "convtune")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	dispatch, err := server.New(server.Config{Store: filepath.Join(dir, "convtune.db")})
	if err != nil {
		log.Fatal(err)
	}
	defer dispatch.Close()
	mux := http.NewServeMux()
	mux.Handle("/convtune/", http.StripPrefix("/convtune", dispatch))

	for range 2 {
		reply := httptest.NewRecorder()
		mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/convtune/dispatch?shape=1,64,56,56,128,3,3,1,1,1,1,1", nil))
		var decision struct {
			Source string
			Cached bool
		}
		if err := json.NewDecoder(reply.Body).Decode(&decision); err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%+v\n", decision)
	}
	// Output:
	// {Source:fallback Cached:false}
	// {Source:fallback Cached:true}
}
