package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/pgtest"
	"github.com/parleymq/parley/internal/servertest"
)

func TestTheCacheEndsUpWithEachBurstsLastChange(t *testing.T) {
	dsn := pgtest.Start(t, "fsync=off").Create(t, "shop")
	server, db := servertest.Start(t, "shop"), pgtest.Connect(t, dsn)
	server.Must("apply", "catalog.yaml")
	server.Must("postgres", "relay", dsn, "--source", "shop", "--once")
	db.Do(`CREATE TABLE prices (item text PRIMARY KEY, price numeric); INSERT INTO prices VALUES ('tea', 0)`)
	relay := servertest.Command(t, "postgres", "relay", dsn, "--source", "shop", "--url", server.URL)
	Check(t, relay.Start())
	defer func() {
		Check(t, relay.Process.Kill())
		_ = relay.Wait() // it was killed
	}()

	var cached atomic.Value
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		ended <- keepFresh(ctx, dsn, server.URL, func(prices map[string]string) { cached.Store(prices["tea"]) })
	}()
	for price := 1; price <= 200; price++ {
		if db.Do(`UPDATE prices SET price = $1`, price); price%10 == 0 {
			Eventually(t, "the cache to be fresh", func() bool { return cached.Load() == fmt.Sprint(price) || len(ended) > 0 })
		}
	}
	stop()
	Contains(t, fmt.Sprint(<-ended), "context canceled")
}
