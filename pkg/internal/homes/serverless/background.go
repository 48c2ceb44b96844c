package serverless

import (
	"context"
	"sync"
	"time"
)

const (
	flushEvery = 100 * time.Millisecond
	// transmitGrace is how long an answer waits for a far instance. Retransmission takes over after it.
	transmitGrace = 10 * time.Second
)

// startBackground transmits and sends wake-ups while the invocation works, since the invocation may wait for the reply
// to what it has sent. The returned function finishes what is left.
func (in *Instance) startBackground(ctx context.Context) (finish func()) {
	transmitting, stopTransmitting := endingEarly(ctx, transmitMargin)
	waking, stopWaking := endingEarly(ctx, wakeupMargin)
	finishing := make(chan struct{})
	var workers sync.WaitGroup
	workers.Go(func() { startEach(in.wakeups.transmit, finishing, func() { in.broker.TransmitPending(transmitting) }) })
	ticker := time.NewTicker(flushEvery)
	workers.Go(func() { repeat(ticker.C, in.wakeups.flush, finishing, func() { in.flushWakeups(waking) }) })
	return func() {
		defer stopWaking()
		defer stopTransmitting()
		defer ticker.Stop()
		defer time.AfterFunc(transmitGrace, stopTransmitting).Stop()
		close(finishing)
		workers.Wait()
		// A transmission can commit too.
		in.flushWakeups(waking)
	}
}

// startEach starts do at each signal, and once more at the end. It returns when the last has returned.
// The peers' windows bound how many run. A fixed number could all be waiting for peers that hang.
func startEach(signals, end <-chan struct{}, do func()) {
	returned := make(chan struct{})
	for running := 0; end != nil || running > 0; {
		select {
		case <-returned:
			running--
			continue
		case <-end:
			end = nil
		case <-signals:
		}
		running++
		go func() {
			do()
			returned <- struct{}{}
		}()
	}
}

// repeat calls do at each tick and signal, and once more at the end.
func repeat(ticks <-chan time.Time, signals, end <-chan struct{}, do func()) {
	for {
		select {
		case <-ticks:
			do()
		case <-signals:
			do()
		case <-end:
			do()
			return
		}
	}
}
