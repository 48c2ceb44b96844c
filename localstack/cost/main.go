// Command cost runs two stacks of template.yaml on emulators, meters what their functions ask of AWS, and prices it.
// docs/cost.md gives the method. Its arguments name the parts to run; without any it runs all.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parleymq/parley/localstack/internal/rig"
)

// part meters one kind of work, and prints its tables.
type part struct {
	name    string
	measure func(context.Context, *regions, report) error
}

var parts = []part{
	{"messages", measureMessages},
	{"trickle", measureTrickle},
	{"follow", trickling("in a file that is followed into a stack", (*regions).followedTrickle)},
	{"capture", trickling("captured from PostgreSQL into a stack", (*regions).capturedTrickle)},
	{"listener", trickling("posted to an embedded child", (*regions).listenedTrickle)},
	{"backlog", measureBacklog},
	{"idle", measureIdling},
}

func main() {
	chosen, err := choose(os.Args[1:])
	if err == nil {
		err = measure(context.Background(), chosen)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func choose(names []string) (chosen []part, _ error) {
	if len(names) == 0 {
		return parts, nil
	}
	var known []string
	for _, each := range parts {
		known = append(known, each.name)
	}
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no part %q; the parts are %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, parts[i])
	}
	return chosen, nil
}

func measure(ctx context.Context, chosen []part) (err error) {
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
	out := report{Writer: os.Stdout, near: r.near.Outputs["TableName"]}
	for _, each := range chosen {
		log.Print("metering: ", each.name)
		if _, err := r.settle(ctx); err != nil {
			return err
		}
		if err := each.measure(ctx, r, out); err != nil {
			return fmt.Errorf("%s: %w", each.name, err)
		}
	}
	return nil
}

func measureMessages(ctx context.Context, r *regions, out report) error {
	handles, err := r.open(ctx)
	if err != nil {
		return err
	}
	out.results = map[work]result{}
	for _, w := range allWork {
		log.Printf("sending %v", w)
		if out.results[w], err = r.run(ctx, w, handles); err != nil {
			return err
		}
	}
	shareKeyCalls(out.results)
	return out.printMessages()
}

func measureIdling(ctx context.Context, r *regions, out report) error {
	stack, err := r.idleMonth(ctx)
	if err != nil {
		return err
	}
	worker, err := r.idleWorker(ctx)
	if err != nil {
		return err
	}
	refreshes, err := r.relayRefreshes(ctx)
	if err == nil {
		out.printIdle(stack, worker, refreshes)
	}
	return err
}

func measureTrickle(ctx context.Context, r *regions, out report) error {
	used, err := r.pipedTrickle(ctx)
	if err != nil {
		return err
	}
	out.printAudit("A month of 5 changes a second, piped into a stack", used, windowsPerMonth, dollars)
	ceilings, err := r.masterCeilings(ctx, used)
	out.printCeilings(ceilings)
	return err
}

func trickling(how string, meter func(*regions, context.Context) (usage, error)) func(context.Context, *regions, report) error {
	return func(ctx context.Context, r *regions, out report) error {
		used, err := meter(r, ctx)
		if err == nil {
			out.printAudit("A month of 5 changes a second, "+how, used, windowsPerMonth, dollars)
		}
		return err
	}
}

func measureBacklog(ctx context.Context, r *regions, out report) error {
	used, err := r.batchedAudit(ctx)
	if err == nil {
		out.printAudit("A million changes of a backlog", used, million/batchedChanges, mills)
	}
	return err
}
