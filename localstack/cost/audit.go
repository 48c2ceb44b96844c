package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/parleymq/parley/localstack/internal/rig"
)

const (
	batchedChanges = 30_000
	trickleEvery   = time.Second / 5
	// trickleWindow takes in one of the source's reports.
	trickleWarmUp, trickleWindow = 12 * time.Second, time.Minute
)

// command is the parley command, as a client of the stack.
func (r *regions) command(ctx context.Context, stack *rig.Stack, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, r.binary, append(args, "--stack", stack.Name)...)
	command.Env = r.cloud.Environment(stack.Region)
	return command
}

func output(command *exec.Cmd) ([]byte, error) {
	var complaints bytes.Buffer
	command.Stderr = &complaints
	printed, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", command, err, &complaints)
	}
	return printed, nil
}

// change is an event of Debezium's of about 330 bytes, on one of three tables.
func change(number int) string {
	table, now := []string{"orders", "customers", "payments"}[number%3], time.Now().UnixMilli()
	return fmt.Sprintf(`{"before":null,"after":{"id":%d,"customer":%d,"reference":%q,"status":"placed","total":"%d.%02d"},"op":"c","ts_ms":%d,`+
		`"source":{"version":"3.0.0.Final","connector":"postgresql","name":"shop","ts_ms":%[6]d,"db":"shop","schema":"public",`+
		`"table":%q,"txId":%d,"lsn":%d}}`+"\n",
		number, number*7919%10_000, rand.Text()[:12], number%500, number%100, now, table, 1000+number/3, 24_000_000+168*number)
}

// ship returns once the child has stored all the input.
func (r *regions) ship(ctx context.Context, source string, input io.Reader) error {
	command := r.command(ctx, r.near, "audit", "ship", "-", "--source", source, "--key", "orders.id", "--key", "customers.id", "--key", "payments.id")
	command.Stdin = input
	_, err := output(command)
	return err
}

// checkStored fails unless the master has that many changes of the source. What asking uses is not counted.
func (r *regions) checkStored(ctx context.Context, source string, want int) error {
	printed, err := output(r.command(ctx, r.far, "audit", "lag", "--json"))
	stored := 0
	for decoder := json.NewDecoder(bytes.NewReader(printed)); err == nil && decoder.More(); {
		var status struct {
			Source  string
			Changes int
		}
		if err = decoder.Decode(&status); status.Source == source {
			stored = status.Changes
		}
	}
	// The record of the source's keys is a row too.
	if err == nil && stored < want {
		err = fmt.Errorf("%d changes of %s were shipped and the master has %d", want, source, stored)
	}
	_, settleErr := r.settle(ctx)
	return errors.Join(err, settleErr)
}

// batchedAudit is the usage of shipping a backlog. A change of each table goes ahead, since what a source and a function do once would
// weigh far too much in so few.
func (r *regions) batchedAudit(ctx context.Context) (usage, error) {
	if err := r.ship(ctx, "backlog", strings.NewReader(change(0)+change(1)+change(2))); err != nil {
		return usage{}, err
	}
	if _, err := r.during(0, 2*silence); err != nil {
		return usage{}, err
	}
	var file strings.Builder
	for number := range batchedChanges {
		file.WriteString(change(3 + number))
	}
	if err := r.ship(ctx, "backlog", strings.NewReader(file.String())); err != nil {
		return usage{}, err
	}
	used, err := r.settle(ctx)
	return used, errors.Join(err, r.checkStored(ctx, "backlog", 3+batchedChanges))
}

// trickle is the usage of a running source during trickleWindow.
func (r *regions) trickle(ctx context.Context) (usage, error) {
	reader, writer := io.Pipe()
	feeding, stop := context.WithCancel(ctx)
	defer stop()
	written, shipped := make(chan int, 1), make(chan error, 1)
	go func() {
		count := 0
		for beat := time.Tick(trickleEvery); feeding.Err() == nil; <-beat {
			if _, err := io.WriteString(writer, change(count)); err == nil {
				count++
			}
		}
		written <- count
		_ = writer.Close() // it never fails
	}()
	go func() { shipped <- errors.Join(r.ship(ctx, "trickle", reader), reader.Close()) }()
	used, err := r.during(trickleWarmUp, trickleWindow)
	stop()
	if err = errors.Join(err, <-shipped); err != nil {
		return used, err
	}
	if _, err := r.settle(ctx); err != nil {
		return used, err
	}
	return used, r.checkStored(ctx, "trickle", <-written)
}

// shipments counts the messages that the child has sent, by the calls that stored them.
func (u usage) shipments() (count float64) {
	for _, invocation := range u.invocations {
		if bytes.Contains(invocation.Event, []byte("//parley/audit/Batch")) && bytes.Contains(invocation.Event, []byte("requestContext")) {
			count++
		}
	}
	return count
}
