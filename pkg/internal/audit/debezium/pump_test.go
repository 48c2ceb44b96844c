package debezium_test

import (
	"context"
	"io"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/debezium"
)

func TestATrickleIntoAMeteredChildCommitsEverySixSecondsAndWhenStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rig{audittest.New(t), t, asPipe}
		r.Child.Config.Metered = true
		r.Child.Restart()
		reader, writer := io.Pipe()
		ctx, interrupt := context.WithCancel(t.Context())
		var stored []int64
		options := debezium.Options{Progress: func(sofar debezium.Result) { stored = append(stored, sofar.Shipped) }}
		shipper, ended := r.Child.Shipper("shop"), make(chan error)
		go func() { ended <- ErrorOf(debezium.Ship(ctx, shipper, reader, options)) }()
		for n := 1; n <= 14; n++ {
			Must(io.WriteString(writer, lines(n, n)))(t)
			time.Sleep(time.Second)
		}
		interrupt()
		Equal(t, <-ended, context.Canceled)
		Check(t, writer.Close())
		Equal(t, stored, []int64{1, 7, 13, 14})
		r.expect(lines(1, 14))
	})
}
