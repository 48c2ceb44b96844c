package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/internal/pgtest"
)

const createTables = `CREATE TABLE orders (id int PRIMARY KEY, customer int, reference text, status text, total numeric);
	CREATE TABLE customers (LIKE orders INCLUDING ALL); CREATE TABLE payments (LIKE orders INCLUDING ALL)`

// capturedTrickle is the usage during trickleWindow of a PostgreSQL database that is captured into the near stack.
func (r *regions) capturedTrickle(ctx context.Context) (used usage, err error) {
	server, err := pgtest.StartCluster(ctx, "fsync=off")
	if err != nil {
		return used, err
	}
	defer func() { err = errors.Join(err, server.Remove()) }()
	db, err := pgx.Connect(ctx, server.DSN("postgres"))
	if err != nil {
		return used, err
	}
	defer func() { err = errors.Join(err, db.Close(ctx)) }()
	if _, err := db.Exec(ctx, createTables); err != nil {
		return used, err
	}
	capture := []string{"audit", "capture", "postgres", server.DSN("postgres"), "--source", "captured", "--tables", "public.*"}
	// The triggers must be there before the first change.
	if err := errorOf(r.command(ctx, r.near, append(capture, "--once")...)); err != nil {
		return used, err
	}
	stop, _ := r.start(ctx, append(capture, "--stack", r.near.Name)...)
	used, written, err := r.whileTrickling(ctx, func(number int) error {
		_, err := db.Exec(ctx, `INSERT INTO `+tableOf(number)+` SELECT * FROM json_populate_record(NULL::orders, $1::json -> 'after')`, change(number))
		return err
	})
	if err == nil {
		err = r.checkStored(ctx, "captured", written)
	}
	return used, errors.Join(err, stop())
}
