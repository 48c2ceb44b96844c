package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	batchedChanges = 30_000
	trickleEvery   = time.Second / 5
	// trickleWindow takes in one of the source's reports.
	trickleWarmUp, trickleWindow = 12 * time.Second, time.Minute
	windowsPerMonth              = float64(month / trickleWindow)
)

func tableOf(number int) string { return []string{"orders", "customers", "payments"}[number%3] }

// change is an event of Debezium's of about 330 bytes, on one of three tables.
func change(number int) string {
	table, now := tableOf(number), time.Now().UnixMilli()
	return fmt.Sprintf(`{"before":null,"after":{"id":%d,"customer":%d,"reference":%q,"status":"placed","total":"%d.%02d"},"op":"c","ts_ms":%d,`+
		`"source":{"version":"3.0.0.Final","connector":"postgresql","name":"shop","ts_ms":%[6]d,"db":"shop","schema":"public",`+
		`"table":%q,"txId":%d,"lsn":%d}}`+"\n",
		number, number*7919%10_000, rand.Text()[:12], number%500, number%100, now, table, 1000+number/3, 24_000_000+168*number)
}

var keyFlags = []string{"--key", "orders.id", "--key", "customers.id", "--key", "payments.id"}

// ship returns once the child has stored all the input.
func (r *regions) ship(ctx context.Context, source string, input io.Reader) error {
	command := r.command(ctx, r.near, append([]string{"audit", "ship", "-", "--source", source}, keyFlags...)...)
	command.Stdin = input
	return errorOf(command)
}

// checkStored fails unless the master gets that many changes of the source. What waiting and asking use is not counted.
func (r *regions) checkStored(ctx context.Context, source string, want int) (err error) {
	for start := time.Now(); ; time.Sleep(time.Second) {
		if err = r.hasStored(ctx, source, want); err == nil || time.Since(start) > longestWait {
			break
		}
	}
	_, restErr := r.during(0, silence)
	return errors.Join(err, restErr)
}

func (r *regions) hasStored(ctx context.Context, source string, want int) error {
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
	return err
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

// pipedTrickle is the usage during trickleWindow of a source that is piped into the near stack.
func (r *regions) pipedTrickle(ctx context.Context) (usage, error) {
	reader, writer := io.Pipe()
	shipped := make(chan error, 1)
	go func() { shipped <- errors.Join(r.ship(ctx, "trickle", reader), reader.Close()) }()
	used, written, err := r.whileTrickling(ctx, func(number int) error {
		_, err := io.WriteString(writer, change(number))
		return err
	})
	if err = errors.Join(err, writer.Close(), <-shipped); err != nil {
		return used, err
	}
	return used, r.checkStored(ctx, "trickle", written)
}

// followedTrickle is the usage during trickleWindow of a growing file that is shipped into the near stack.
func (r *regions) followedTrickle(ctx context.Context) (usage, error) {
	file, err := os.Create(filepath.Join(filepath.Dir(r.binary), "changes.jsonl"))
	if err != nil {
		return usage{}, err
	}
	stop, _ := r.start(ctx, append([]string{"audit", "ship", file.Name(), "--follow", "--source", "followed", "--stack", r.near.Name}, keyFlags...)...)
	used, written, err := r.whileTrickling(ctx, func(number int) error {
		_, err := file.WriteString(change(number))
		return err
	})
	if err == nil {
		err = r.checkStored(ctx, "followed", written)
	}
	return used, errors.Join(err, stop(), file.Close())
}

// whileTrickling gives a change at each beat. It returns the usage during trickleWindow, and how many it has given in all.
func (r *regions) whileTrickling(ctx context.Context, give func(number int) error) (used usage, count int, err error) {
	feeding, stop := context.WithCancel(ctx)
	fed := make(chan error, 1)
	go func() {
		var err error
		for beat := time.Tick(trickleEvery); feeding.Err() == nil && err == nil; <-beat {
			err = give(count)
			count++
		}
		fed <- err
	}()
	used, err = r.during(trickleWarmUp, trickleWindow)
	stop()
	err = errors.Join(err, <-fed)
	return used, count, err
}
