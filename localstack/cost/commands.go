package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/parleymq/parley/localstack/internal/rig"
)

// command is the parley command, as a client of the stack.
func (r *regions) command(ctx context.Context, stack *rig.Stack, args ...string) *exec.Cmd {
	return r.commandIn(ctx, stack.Region, append(args, "--stack", stack.Name)...)
}

func (r *regions) commandIn(ctx context.Context, region string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, r.binary, args...)
	command.Env = r.cloud.Environment(region)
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

func errorOf(command *exec.Cmd) error {
	_, err := output(command)
	return err
}

// start runs a parley command in the near region until stop interrupts it.
func (r *regions) start(ctx context.Context, args ...string) (stop func() error, hasEnded func() bool) {
	running, interrupt := context.WithCancel(ctx)
	command := r.commandIn(running, r.near.Region, args...)
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	ended := make(chan error, 1)
	go func() { ended <- errorOf(command) }()
	stop = func() error {
		interrupt()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}
	return stop, func() bool { return len(ended) > 0 }
}
