// Command cost runs two stacks of template.yaml on emulators, meters what their functions ask of AWS, and prices it.
// docs/cost.md gives the method.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/parleymq/parley/localstack/internal/rig"
)

func main() {
	if err := measure(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func measure(ctx context.Context) (err error) {
	log.Print("building and deploying two stacks")
	cloud, err := rig.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cloud.Stop()) }()
	directory, err := os.MkdirTemp("", "parley-cost-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(directory)) }()
	binary := filepath.Join(directory, "parley")
	if _, err := output(exec.CommandContext(ctx, "go", "build", "-C", rig.Root(), "-o", binary, "./cmd/parley")); err != nil {
		return err
	}
	r, err := deploy(ctx, cloud, binary)
	if err != nil {
		return err
	}
	handles, err := r.open(ctx)
	if err != nil {
		return err
	}
	out := report{Writer: os.Stdout, results: map[work]result{}, stackOfTable: map[string]string{
		r.near.Outputs["TableName"]: "sender", r.far.Outputs["TableName"]: "receiver",
	}}
	for _, w := range allWork {
		log.Printf("sending %v", w)
		if out.results[w], err = r.run(ctx, w, handles); err != nil {
			return err
		}
	}
	shareKeyCalls(out.results)
	if err := errors.Join(measureIdling(ctx, r, &out), out.printMessages()); err != nil {
		return err
	}
	if err := measureAudit(ctx, r, &out); err != nil {
		return err
	}
	out.printAudit()
	return out.printSummary()
}

func measureIdling(ctx context.Context, r *regions, out *report) (err error) {
	log.Print("idling")
	if out.idle, err = r.idleMonth(ctx); err != nil {
		return err
	}
	if out.worker, err = r.idleWorker(ctx); err != nil {
		return err
	}
	out.refreshes, err = r.relayRefreshes(ctx)
	return err
}

func measureAudit(ctx context.Context, r *regions, out *report) (err error) {
	log.Print("shipping a trickle")
	if out.trickle, err = r.trickle(ctx); err != nil {
		return err
	}
	log.Print("shipping a backlog")
	if out.backlog, err = r.batchedAudit(ctx); err != nil {
		return err
	}
	out.ceilings, err = r.masterCeilings(ctx, out.trickle)
	return err
}
