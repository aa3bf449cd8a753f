// Typecheck type-checks a module's packages for each platform:
//
//	typecheck FOLDER OS-ARCH...
//
// It reads dependencies as source, where go build and go vet would compile them all for each platform.
package main

import (
	"log"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	log.SetFlags(0)
	for _, platform := range os.Args[2:] {
		goos, goarch, _ := strings.Cut(platform, "-")
		env := append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch, "CGO_ENABLED=0")
		loaded, err := packages.Load(&packages.Config{Mode: packages.LoadAllSyntax, Dir: os.Args[1], Env: env}, "./...")
		if err != nil {
			log.Fatal(err)
		}
		if len(loaded) == 0 || packages.PrintErrors(loaded) > 0 {
			log.Fatalf("%s does not type-check", platform)
		}
		log.Printf("%s: %d packages type-check", platform, len(loaded))
	}
}
