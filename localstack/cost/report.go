package main

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"
)

// report prints Markdown.
type report struct {
	io.Writer
	results map[work]result
	// near is the table of the stack that sends.
	near string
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

func mills(amount float64) string { return fmt.Sprintf("$%.3f", amount) }

func quantity(amount float64) string {
	if amount >= 100 {
		return fmt.Sprintf("%.0f", amount)
	}
	return fmt.Sprintf("%.3g", amount)
}

func (r report) printMessages() error {
	r.printComparison()
	r.printUsage()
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

// printIdle takes a month of a stack, of a worker, and of what a relay adds to a worker.
func (r report) printIdle(stack, worker, refreshes bill) {
	r.table("An idle month", "Item", "Quantity", "Price")
	for _, item := range lines {
		if amount := stack[item]; amount > 0 {
			r.row(item.name, quantity(amount), dollars(amount*item.price))
		}
	}
	r.row("Total", "", dollars(stack.dollars()))
	r.table("Idle clients", "A client that finds nothing to do", "A month")
	r.row(fmt.Sprintf("A Go worker with %d readers", idleReaders), dollars(worker.dollars()))
	r.row("A relay with one queue: the same, and its reads of the catalog", dollars(worker.dollars()+refreshes.dollars()))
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
		for _, f := range families(r.results[w].writes, float64(w.sends), r.near) {
			r.row(f.name, fmt.Sprint(f.keys), quantity(f.total), quantity(f.busiest), quantity(f.ceiling()))
		}
	}
}

// printAudit prices a usage so many times over, and shows where its write units go.
func (r report) printAudit(title string, used usage, times float64, price func(float64) string) {
	total := bill{}.add(used.bill, times)
	r.table(title, "Item", "Price")
	r.row("Total", price(total.dollars()))
	for _, group := range auditGroups {
		part := bill{}
		for _, item := range group.lines {
			part[item] = total[item]
			delete(total, item)
		}
		r.row(group.name, price(part.dollars()))
	}
	r.row("All else", price(total.dollars()))
	r.row("Of that, KMS", price(bill{kmsAsymmetric: total[kmsAsymmetric], kmsSymmetric: total[kmsSymmetric]}.dollars()))
	r.table("Where its write units go", "Keys", "Share")
	kinds := families(used.writes, used.bill[writeUnits]/100, r.near)
	slices.SortStableFunc(kinds, func(a, b family) int { return cmp.Compare(b.total, a.total) })
	for _, f := range kinds[:min(len(kinds), 12)] {
		r.row(f.name, fmt.Sprintf("%.0f%%", f.total))
	}
}

var auditGroups = []struct {
	name  string
	lines []line
}{
	{writeUnits.name, []line{writeUnits}}, {readUnits.name, []line{readUnits}},
	{"S3", []line{s3Puts, s3Gets, s3Kept}}, {"Lambda", []line{invocations, lambdaSeconds}},
}

func (r report) printCeilings(ceilings []ceiling) {
	r.table("Sources of 5 changes a second that one master holds", "Set by", "Sources")
	for _, each := range ceilings {
		r.row(each.name, quantity(each.sources))
	}
}
