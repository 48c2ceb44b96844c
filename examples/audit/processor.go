package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
)

var rounds = flag.Int("rounds", 3, "with -beside, how many runs each figure is the median of")

// spent is the processor time for each change, in microseconds.
type spent struct{ ship, child, master float64 }

func (s spent) total() float64 { return s.ship + s.child + s.master }

// compareProcessorTime ships the same changes with two builds in turns, so that a slow spell of the machine hits both.
func (s *scenario) compareProcessorTime(ctx context.Context, other string) error {
	binaries := []string{s.binary, other}
	runs := make([][]spent, len(binaries))
	for round := range max(1, *rounds) {
		for i, binary := range binaries {
			one := scenario{out: io.Discard, binary: binary, file: s.file, changes: s.changes}
			err := one.run(ctx, func(ctx context.Context) error {
				c, took, err := one.timeShipping(ctx)
				if runs[i] = append(runs[i], took); err != nil || round > 0 {
					return err
				}
				if err = one.master.start(ctx); err == nil {
					_, err = one.verify(ctx, c)
				}
				return err
			})
			if err != nil {
				return fmt.Errorf("%s: %w", binary, err)
			}
		}
	}
	s.say("Microseconds of processor time for each change:\n%10s %7s %7s %7s", "audit ship", "child", "master", "all")
	var totals []float64
	for i, all := range runs {
		slices.SortFunc(all, func(a, b spent) int { return cmp.Compare(a.total(), b.total()) })
		median := all[len(all)/2]
		totals = append(totals, median.total())
		s.say("%10.1f %7.1f %7.1f %7.1f  %s (runs took %.1f to %.1f)",
			median.ship, median.child, median.master, median.total(), binaries[i], all[0].total(), all[len(all)-1].total())
	}
	s.say("The first takes %.2f times the second's.", totals[0]/totals[1])
	return nil
}

// timeShipping ships a child's file, and leaves the child and the master stopped.
func (s *scenario) timeShipping(ctx context.Context) (*child, spent, error) {
	c, err := s.addChild(ctx, "north")
	if err != nil {
		return nil, spent{}, err
	}
	if err := s.warmUp(ctx, c); err != nil {
		return nil, spent{}, err
	}
	ship := c.command(ctx, c.shipArgs(c.file)...)
	if output, err := ship.CombinedOutput(); err != nil {
		return nil, spent{}, fmt.Errorf("ship: %w: %s", err, output)
	}
	if _, err := s.awaitStored(ctx, 1+c.changes); err != nil {
		return nil, spent{}, err
	}
	c.kill()
	s.master.kill()
	each := func(ended *os.ProcessState) float64 {
		return float64((ended.UserTime() + ended.SystemTime()).Microseconds()) / float64(c.changes)
	}
	return c, spent{each(ship.ProcessState), each(c.process.ProcessState), each(s.master.process.ProcessState)}, nil
}

// warmUp ships one change of another source and restarts both servers. That leaves out the making of keys,
// which happens once and takes a random time.
func (s *scenario) warmUp(ctx context.Context, c *child) error {
	file := filepath.Join(s.directory, "warm-up.jsonl")
	if err := makeUp(file, 1, 0); err != nil {
		return err
	}
	if _, err := c.parley(ctx, "audit", "ship", file, "--source", "warm-up"); err != nil {
		return err
	}
	if _, err := s.awaitStored(ctx, 1); err != nil {
		return err
	}
	for _, server := range s.instances {
		server.kill()
		if err := server.start(ctx); err != nil {
			return err
		}
	}
	return nil
}
