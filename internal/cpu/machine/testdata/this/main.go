// This prints the machine that it runs on, as JSON.
package main

import (
	"encoding/json"
	"log"
	"os"

	"github.com/convtune/convtune/internal/cpu/machine"
)

func main() {
	if err := json.NewEncoder(os.Stdout).Encode(machine.This()); err != nil {
		log.Fatal(err)
	}
}
