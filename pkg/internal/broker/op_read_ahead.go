package broker

import (
	"cmp"
	"context"

	"github.com/parleymq/parley/pkg/internal/broker/state"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/parley"
)

// readAheadFor reads a commit's receipt in one call with the item that a leading send reads next.
// Their order does not matter, since the commit depends on the receipt.
func (b *Broker) readAheadFor(ctx context.Context, receipt store.Key, request parley.CommitRequest) context.Context {
	if !b.db.ReadsAhead() {
		return ctx
	}
	keys := []store.Key{receipt}
	if request.Lease != "" || len(request.Ops) == 0 || request.Ops[0].Send == nil {
		return txn.WithKnown(ctx, b.db.ReadAhead(ctx, keys...))
	}
	send := request.Ops[0].Send
	if handle, err := state.ParseHandle(send.Handle); err == nil {
		keys = append(keys, state.EndpointKey(handle))
	} else if send.Key != "" {
		keys = append(keys, keyEntryKey(send.From, send.To, cmp.Or(send.Contract, catalog.Default), send.Key))
	}
	return txn.WithKnown(ctx, b.trust.ReadAhead(ctx, keys...))
}
