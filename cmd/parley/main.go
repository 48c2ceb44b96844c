// Command parley is Parley's CLI and its embedded server.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/parleymq/parley/pkg/cli"
)

// ballastBytes is how much more garbage may gather between collections. Go collects each time the heap has doubled, which
// for a heap as small as Parley's is very often. A higher GOGC would help too, but would multiply the memory of large calls.
const ballastBytes = 16 << 20

func main() {
	ballast := make([]byte, ballastBytes)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal then ends the process at once.
	context.AfterFunc(ctx, stop)
	status := cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	runtime.KeepAlive(ballast)
	os.Exit(status)
}
