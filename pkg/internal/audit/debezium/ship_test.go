package debezium_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/debezium"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
)

// lines makes an insert for each number from one to another.
func lines(from, to int) string {
	var text strings.Builder
	for n := from; n <= to; n++ {
		fmt.Fprintf(&text, `{"before":null,"after":{"n":%d,"名":"é😀"},"source":{"db":"shop","table":"t","ts_ms":1700000000000},"op":"c"}`+"\n", n)
	}
	return text.String()
}

// input is how a file reaches Ship.
type input func(text string) io.Reader

func asFile(text string) io.Reader { return strings.NewReader(text) }
func asPipe(text string) io.Reader { return io.MultiReader(strings.NewReader(text)) }

type rig struct {
	*audittest.Site
	t    *testing.T
	open input
}

func fromFileAndPipe(t *testing.T, test func(t *testing.T, r rig)) {
	t.Parallel()
	for name, open := range map[string]input{"file": asFile, "pipe": asPipe} {
		t.Run(name, func(t *testing.T) { test(t, rig{audittest.New(t), t, open}) })
	}
}

func (r rig) try(text string) (debezium.Result, error) {
	return debezium.Ship(r.t.Context(), r.Child.Shipper("shop"), r.open(text), debezium.Options{})
}

func (r rig) ship(text string, shipped, already int64) {
	r.t.Helper()
	result := Must(r.try(text))(r.t)
	Equal(r.t, [2]int64{result.Shipped, result.Already}, [2]int64{shipped, already})
}

// expect takes the lines that the master must have, in order.
func (r rig) expect(text string) {
	r.t.Helper()
	r.Pass(time.Minute)
	var got strings.Builder
	for _, row := range r.Rows(reading.Query{}) {
		fmt.Fprintf(&got, `{"before":null,"after":%s,"source":%s,"op":"c"}`+"\n", row.After, row.Origin)
	}
	Equal(r.t, got.String(), text)
}

func TestTheSameFileShipsNothingAndAGrownOneItsNewLines(t *testing.T) {
	fromFileAndPipe(t, func(_ *testing.T, r rig) {
		r.ship("", 0, 0)
		r.ship(lines(1, 1), 1, 0)
		r.ship(lines(1, 1), 0, 1)
		r.ship(strings.TrimSpace(lines(1, 10)), 9, 1)
		r.ship(lines(1, 10), 0, 10)
		r.ship(lines(1, 4500), 4490, 10)
		for _, earlier := range []int{1, 7, 10, 2010, 2011, 4499} {
			r.ship(lines(1, earlier), 0, int64(earlier))
		}
		r.expect(lines(1, 4500))
	})
}

func TestADifferentFileShipsWholeEvenIfItStartsTheSame(t *testing.T) {
	fromFileAndPipe(t, func(_ *testing.T, r rig) {
		first, longer, shorter, other := lines(1, 10), lines(1, 5)+lines(20, 29), lines(1, 2)+lines(30, 30), lines(2, 10)
		for _, file := range []string{first, longer, shorter, other} {
			r.ship(file, int64(strings.Count(file, "\n")), 0)
		}
		for i, file := range []string{first, longer, shorter, other} {
			r.ship(file+lines(100+i, 100+i), 1, int64(strings.Count(file, "\n")))
		}
		r.expect(first + longer + shorter + other + lines(100, 103))
	})
}

func TestALongPipeThatDiffersLateIsShippedFromItsStart(t *testing.T) {
	t.Parallel()
	r := rig{audittest.New(t), t, asPipe}
	common := strings.ReplaceAll(lines(1, 120), "é", strings.Repeat("é", 20_000))
	r.ship(common+lines(1, 1), 121, 0)
	r.ship(common+lines(2, 3), 122, 0)
	r.expect(common + lines(1, 1) + common + lines(2, 3))
}

func TestEquivalentSavesAreTheSameFile(t *testing.T) {
	fromFileAndPipe(t, func(_ *testing.T, r rig) {
		clean := lines(1, 5)
		r.ship(clean, 5, 0)
		for _, saved := range Encodings(clean) {
			r.ship(saved, 0, 5)
		}
		for _, between := range []string{"\r\n", "\n\n \t\n", "\nnull\r\n", "\n\uFEFF", "\n{\"schema\":null,\"payload\":null}\n"} {
			r.ship(strings.ReplaceAll(clean, "\n", between), 0, 5)
		}
		r.expect(clean)
	})
}

func TestABadLineStopsTheRunAndNothingBeforeItIsLost(t *testing.T) {
	fromFileAndPipe(t, func(t *testing.T, r rig) {
		result, err := r.try(lines(1, 2500) + "\n" + lines(2501, 2501)[:40])
		Contains(t, fmt.Sprint(err), "line 2502: the JSON breaks off")
		Equal(t, result.Shipped, 2500)
		r.expect(lines(1, 2500))
		result, err = r.try(lines(1, 9) + "oops\n" + lines(11, 2500))
		Contains(t, fmt.Sprint(err), "line 10: not valid JSON")
		Equal(t, result.Shipped, 0)
		r.ship(lines(1, 2600), 100, 2500)
		r.expect(lines(1, 2600))
	})
}

func TestARestoredChildLosesAndRepeatsNothing(t *testing.T) {
	fromFileAndPipe(t, func(_ *testing.T, r rig) {
		r.Child.Shipper("shop")
		toEmpty := r.Child.Backup()
		r.ship(lines(1, 10), 10, 0)
		r.Run()
		toTen := r.Child.Backup()
		r.ship(lines(1, 20), 10, 10)
		r.Run()
		r.ship(lines(1, 30), 10, 20)
		toTen()
		r.ship(lines(1, 40), 30, 10)
		r.expect(lines(1, 40))
		toEmpty()
		r.ship(lines(1, 45), 45, 0)
		r.expect(lines(1, 45))
		toEmpty()
		r.ship(lines(1, 2)+lines(50, 52), 5, 0)
		r.expect(lines(1, 45) + lines(50, 52))
	})
}

func TestReshippingFillsARestoredMaster(t *testing.T) {
	fromFileAndPipe(t, func(t *testing.T, r rig) {
		r.ship(lines(1, 10), 10, 0)
		r.Run()
		restore := r.Master.Backup()
		r.ship(lines(1, 20), 10, 10)
		r.Run()
		restore()
		result := Must(debezium.Ship(t.Context(), r.Child.Shipper("shop"), r.open(lines(1, 25)), debezium.Options{Again: true}))(t)
		Equal(t, result.Shipped, 25)
		r.expect(lines(1, 25))
		r.ship(lines(1, 25), 0, 25)
	})
}

func TestAQuietPipeIsShippedAndARivalRunShipsNothingTwice(t *testing.T) {
	t.Parallel()
	r := rig{audittest.New(t), t, asFile}
	reader, writer := io.Pipe()
	shipper, stored, ended := r.Child.Shipper("shop"), make(chan int64, 10), make(chan error)
	go func() {
		ended <- ErrorOf(debezium.Ship(t.Context(), shipper, reader, debezium.Options{Progress: func(sofar debezium.Result) { stored <- sofar.Shipped }}))
	}()
	Must(io.WriteString(writer, lines(1, 3)))(t)
	for <-stored < 3 {
		continue
	}
	r.ship(lines(1, 5), 2, 3)
	Must(io.WriteString(writer, lines(4, 6)))(t)
	Contains(t, fmt.Sprint(<-ended), "another run is shipping the same changes")
	Check(t, writer.Close())
	r.expect(lines(1, 5))
}

func TestAnInterruptEndsARunThatWaitsForInput(t *testing.T) {
	t.Parallel()
	reader, writer := io.Pipe()
	defer func() { Check(t, writer.Close()) }()
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		_, _ = io.WriteString(writer, "\n") // it returns once the run reads its input
		interrupt()
	}()
	Equal(t, ErrorOf(debezium.Ship(ctx, audittest.New(t).Child.Shipper("shop"), reader, debezium.Options{})), context.Canceled)
}
