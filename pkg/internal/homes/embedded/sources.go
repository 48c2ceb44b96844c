package embedded

import (
	"context"
	"net/http"
	"sync"

	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/parley"
)

// Sources run beside an instance, as its clients.
type Sources interface {
	// Run returns once ctx has ended and the client is no longer in use.
	Run(ctx context.Context, client *parley.Client)
	Status() []parley.SourceStatus
}

// startSources gives them a client within this process, so that they need neither a token nor trust in the TLS certificate.
func startSources(ctx context.Context, sources Sources, calls http.Handler) (stop func(), err error) {
	client, err := api.OwnClient(calls)
	if sources == nil || err != nil {
		return func() {}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { sources.Run(ctx, client) })
	return func() {
		cancel()
		running.Wait()
	}, nil
}
