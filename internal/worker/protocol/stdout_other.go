//go:build !unix

package protocol

import "os"

// takeStdout returns standard output, and sends to standard error whatever Go
// code writes to [os.Stdout] from now on.
func takeStdout() (*os.File, error) {
	replies := os.Stdout
	os.Stdout = os.Stderr
	return replies, nil
}
