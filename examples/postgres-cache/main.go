// Command postgres-cache keeps a copy of the table prices fresh, and prints it after each change.
//
//	go run ./examples/postgres-cache DSN URL
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/parleymq/parley/pkg/parley"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: postgres-cache DSN URL")
	}
	log.Fatal(keepFresh(context.Background(), os.Args[1], os.Args[2], func(prices map[string]string) { fmt.Println(prices) }))
}

// keepFresh gives use the prices now and after each change, until an error.
func keepFresh(ctx context.Context, dsn, url string, use func(prices map[string]string)) error {
	client, err := parley.NewClient(url)
	if err != nil {
		return err
	}
	db, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close(ctx) }() // the socket closes either way
	for {
		var prices map[string]string
		var watch string
		// The watch covers every change that this transaction's read has missed.
		err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
			if err := tx.QueryRow(ctx, `SELECT jsonb_object_agg(item, price::text) FROM prices`).Scan(&prices); err != nil {
				return err
			}
			return tx.QueryRow(ctx, `SELECT parley.watch('prices', 'Cache', timeout => '1 hour')::text`).Scan(&watch)
		})
		if err != nil {
			return err
		}
		use(prices)
		if err := await(ctx, client, watch); err != nil {
			return err
		}
	}
}

// await passes over the messages of watches that an earlier run has left, since answering each with a new watch would multiply them.
func await(ctx context.Context, client *parley.Client, watch string) error {
	for {
		batch, err := client.Receive(ctx, parley.ReceiveRequest{Queue: "cache", WaitSeconds: 20})
		if err != nil {
			return err
		}
		if batch.Lease == "" {
			continue
		}
		if _, err := client.Commit(ctx, parley.CommitRequest{Lease: batch.Lease}); err != nil {
			return err
		}
		var fired parley.QueryNotification
		if err := batch.Messages[0].Decode(&fired); err != nil || fired.Text == watch {
			return err
		}
	}
}
