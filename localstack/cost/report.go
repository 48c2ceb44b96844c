package main

import (
	"fmt"
	"io"
	"path"
	"strings"
	"time"
)

// report prints Markdown.
type report struct {
	io.Writer
	results map[work]result
	// idle is a month of a stack, worker of an idle worker, and refreshes of what a relay adds to that.
	idle, worker, refreshes bill
	trickle, backlog        usage
	ceilings                []ceiling
	stackOfTable            map[string]string
}

func (r report) row(cells ...string) { fmt.Fprintf(r, "| %s |\n", strings.Join(cells, " | ")) }

func (r report) table(title string, columns ...string) {
	fmt.Fprintf(r, "\n## %s\n\n", title)
	r.row(columns...)
	fmt.Fprintf(r, "|%s\n", strings.Repeat("---|", len(columns)))
}

// across makes a row with a cell for each work.
func (r report) across(label string, cell func(result) string) []string {
	cells := []string{label}
	for _, w := range allWork {
		cells = append(cells, cell(r.results[w]))
	}
	return cells
}

func dollars(amount float64) string { return fmt.Sprintf("$%.2f", amount) }

func quantity(amount float64) string {
	if amount >= 100 {
		return fmt.Sprintf("%.0f", amount)
	}
	return fmt.Sprintf("%.3g", amount)
}

func (r report) printMessages() error {
	r.printComparison()
	r.printUsage()
	r.printIdle()
	err := r.printPath()
	r.printSpread()
	return err
}

func (r report) printComparison() {
	r.table("A million messages", r.across("Messages a send", result.String)...)
	r.row(r.across("Parley", func(each result) string { return dollars(each.perMillionMessages()) })...)
	peer := func(name string, billOf func(batch float64) bill) {
		r.row(r.across(name, func(each result) string {
			return dollars(billOf(float64(each.batch)).dollars() / float64(each.batch) * million)
		})...)
	}
	peer("Outbox and inbox on DynamoDB", outboxAndInbox)
	peer("SQS FIFO alone", plainFIFO)
}

func (r report) printUsage() {
	r.table("One send, and its part of the price of a million messages", r.across("Messages a send", result.String)...)
	for _, item := range lines {
		used := false
		cells := r.across(item.name, func(each result) string {
			amount := each.perSend()[item]
			used = used || amount > 0
			return fmt.Sprintf("%s (%s)", quantity(amount), dollars(amount*item.price/float64(each.batch)*million))
		})
		if used {
			r.row(cells...)
		}
	}
	r.row(r.across("Frames, of which 2 are needed", func(each result) string { return quantity(float64(each.frames()) / float64(each.sends)) })...)
	r.row(r.across("Handler calls, not priced", func(each result) string { return quantity(float64(each.turns) / float64(each.sends)) })...)
}

func (r report) printIdle() {
	r.table("An idle month", "Item", "Quantity", "Price")
	for _, item := range lines {
		if amount := r.idle[item]; amount > 0 {
			r.row(item.name, quantity(amount), dollars(amount*item.price))
		}
	}
	r.row("Total", "", dollars(r.idle.dollars()))
}

func (r report) printPath() error {
	r.table("Calls in a row from send to handler", "Messages a send", "Function", "Calls", "Implied latency", "In order")
	for _, w := range []work{loneMessages, loneBatches} {
		legs, err := pathToHandler(r.results[w].invocations)
		if err != nil {
			return err
		}
		calls, latency := 0, time.Duration(0)
		for _, each := range legs {
			var operations []string
			for _, call := range each.calls {
				operations = append(operations, path.Base(strings.ReplaceAll(call.Operation, ":", "/")))
			}
			calls, latency = calls+len(each.calls), latency+each.latency()
			r.row(fmt.Sprint(w.batch), each.function, fmt.Sprint(len(each.calls)), each.latency().String(), strings.Join(operations, ", "))
		}
		r.row(fmt.Sprint(w.batch), "Total", fmt.Sprint(calls), latency.String(), "")
	}
	return nil
}

func (r report) printSpread() {
	for _, w := range []work{loneMessages, steadyMessages} {
		r.table(fmt.Sprintf("Write units a send by partition key, with %d of the dialogs in use", w.dialogs),
			"Keys", "Count", "All of them", "The busiest", "Sends a second that fill its partition")
		for _, f := range r.results[w].families(r.stackOfTable) {
			r.row(f.name, fmt.Sprint(f.keys), quantity(f.total), quantity(f.busiest), quantity(f.ceiling()))
		}
	}
}

func (r report) trickleMonth() bill {
	return bill{}.add(r.trickle.bill, float64(month)/float64(trickleWindow))
}

func (r report) millionChanges() bill { return bill{}.add(r.backlog.bill, million/batchedChanges) }

func (r report) printAudit() {
	r.table("The audit, from a child to its master", "Item", "A month of 5 changes a second", "A million changes of a backlog")
	trickle, backlog := r.trickleMonth(), r.millionChanges()
	for _, item := range lines {
		if trickle[item]+backlog[item] > 0 {
			r.row(item.name, fmt.Sprintf("%s (%s)", quantity(trickle[item]), dollars(trickle[item]*item.price)),
				fmt.Sprintf("%s ($%.3f)", quantity(backlog[item]), backlog[item]*item.price))
		}
	}
	r.table("Sources of 5 changes a second that one master holds", "Set by", "Sources")
	for _, each := range r.ceilings {
		r.row(each.name, quantity(each.sources))
	}
}

func (r report) printSummary() error {
	legs, err := pathToHandler(r.results[loneMessages].invocations)
	calls := 0
	for _, each := range legs {
		calls += len(each.calls)
	}
	r.table("Summary", "Work", "Figure")
	r.row("Calls in a row from send to handler", fmt.Sprint(calls))
	for _, w := range allWork {
		r.row("A million messages, "+w.String(), dollars(r.results[w].perMillionMessages()))
	}
	r.row("A source of 5 changes a second, a month", dollars(r.trickleMonth().dollars()))
	r.row("A million audit changes, batched, with the proof and keys", dollars(r.millionChanges().dollars()))
	r.row(fmt.Sprintf("An idle worker with %d readers, a month", idleReaders), dollars(r.worker.dollars()))
	r.row("An idle relay, a month, worked out from that and its reads of the catalog", dollars(r.worker.dollars()+r.refreshes.dollars()))
	r.row("Trickling sources that one master holds, worked out from the quotas", quantity(r.ceilings[0].sources))
	r.row("An idle stack, a month", dollars(r.idle.dollars()))
	return err
}
