// Command audit shows central auditing on real processes: children ship row changes to a master,
// the master is killed midway, and the audit is then checked against what was shipped, and verified.
// Run it with make run.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	s := scenario{out: os.Stdout}
	flag.StringVar(&s.binary, "parley", "bin/parley", "the parley command")
	flag.StringVar(&s.file, "file", "", "a file of Debezium change events for each child to ship (default: made-up changes)")
	flag.IntVar(&s.changes, "changes", 20_000, "how many changes to make up for each child")
	backlog := flag.Bool("backlog", false, "instead ship from one child with the master up, then with it down, and report time and memory")
	tables := flag.Int("tables", 0, "instead ship a snapshot of this many tables, and report disk, time and memory")
	beside := flag.String("beside", "", "instead report the processor time for each change, beside that of this other parley command")
	flag.Parse()
	story := s.crash
	if *backlog {
		story = s.backlog
	} else if *tables > 0 {
		story = func(ctx context.Context) error { return s.spread(ctx, *tables) }
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *beside != "" {
		err = s.compareProcessorTime(ctx, *beside)
	} else {
		err = s.run(ctx, story)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "FAILED:", err)
		os.Exit(1)
	}
}
