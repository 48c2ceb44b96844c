package broker

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/parleymq/parley/pkg/internal/broker/link"
	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/routing"
	"github.com/parleymq/parley/pkg/parley"
)

// CheckPath refuses a path that could not be a dialog's, and a caller who is no admin.
func CheckPath(t *txn.Tx, path parley.Path) error {
	return cmp.Or(t.Permit(catalog.RightAdmin, ""), checkBegin(parley.BeginRequest{From: path.From, To: path.To, Broker: path.Broker}),
		fields.CheckOptionalName("contract", path.Contract))
}

// PlanPath returns an initiator as Begin would make it and route it, which is never stored, and whether a route serves it.
func (b *Broker) PlanPath(t *txn.Tx, path parley.Path) (e *dialog.Endpoint, routed bool) {
	e = unstoredInitiator(t, path)
	b.trust.Bind(t, e)
	return e, b.links.Route(t, e)
}

func unstoredInitiator(t *txn.Tx, path parley.Path) *dialog.Endpoint {
	link := dialog.Link{Encrypted: wantsEncryption(path.Encryption), Broker: strings.ToLower(path.Broker), BrokerFixed: path.Broker != ""}
	return &dialog.Endpoint{
		Conversation: newConversation(t, link), Initiator: true, Service: path.From, FarService: path.To,
		Contract: cmp.Or(path.Contract, catalog.Default), Link: link,
	}
}

// RouteBack finds the way to a far side that has been heard from.
func (b *Broker) RouteBack(t *txn.Tx, e *dialog.Endpoint) (routing.Choice, bool) {
	return b.links.RouteBack(t, e)
}

// SendProbe sends a frame that is routed, sealed and checked like a dialog's first, and waits for its answer.
func (b *Broker) SendProbe(ctx context.Context, path parley.Path, wait time.Duration) (link.ProbeOutcome, error) {
	return b.links.SendProbe(ctx, func(t *txn.Tx) (*dialog.Endpoint, error) {
		_, unknown := t.Catalog.Service(path.From)
		if err := cmp.Or(CheckPath(t, path), unknown, b.db.CheckRunning(ctx)); err != nil {
			return nil, err
		}
		return unstoredInitiator(t, path), nil
	}, wait)
}
