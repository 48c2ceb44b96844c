package parley_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/parleymq/parley/pkg/parley"
)

// The three sends share a call, unless they take over 50 ms to add.
func ExampleBatcher() {
	ctx := context.Background()
	client, stop := startShop()
	defer stop()

	batcher := client.NewBatcher(50 * time.Millisecond)
	for _, step := range []string{"placed", "paid", "shipped"} {
		err := batcher.Add(ctx, parley.SendRequest{
			From: "Web", To: "Orders", Key: "order-42", Messages: []parley.Message{parley.Text("", step)},
		})
		if err != nil {
			log.Fatal(err)
		}
	}
	stored, err := batcher.Flush(ctx)
	if err != nil {
		log.Fatalf("only the first %d are known to be stored: %v", stored, err)
	}
	for _, message := range receive(ctx, client, "orders").Messages {
		fmt.Printf("%d %s\n", message.Sequence, message.Body())
	}
	// Output:
	// 0 placed
	// 1 paid
	// 2 shipped
}
