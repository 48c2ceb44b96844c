package audit_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/emulator"
	"github.com/parleymq/parley/internal/meter"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/store/dynamostore"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
)

// BenchmarkWriteUnits meters the master's commits for one shipment, and the part of them that is the items of key filters.
func BenchmarkWriteUnits(b *testing.B) {
	for _, load := range [][2]int{{1, 1}, {100, 5}, {2000, 5}, {2000, 200}} {
		changes, tables := load[0], load[1]
		b.Run(fmt.Sprintf("changes=%d,tables=%d", changes, tables), func(b *testing.B) {
			site, take := meteredSite(b)
			shipper, shipped := site.Child.Shipper("shop"), 0
			store := func() meter.Units {
				batch := overTables(shipped+1, shipped+changes, tables)
				for i := range batch {
					n := batch[i].Position
					batch[i].After = fmt.Appendf(nil, `{"id":%d,"name":"customer %d","ref":"%016x"}`, n, n*7919%100003, n*0x1e3779b97f4a7c15)
				}
				Check(b, shipper.Ship(AsAdmin(b), stream, batch))
				site.Settle()
				take()
				for shipped += changes; site.Master.Turn(); {
				}
				return take()
			}
			store() // the first also pays for the dialog and the tables
			site.Run()
			var all, filters float64
			for b.Loop() {
				used := store()
				all += used.Write
				for partition, units := range used.Writes {
					if strings.Contains(partition.Key, "index#") {
						filters += units
					}
				}
			}
			b.ReportMetric(all/float64(b.N), "units/op")
			b.ReportMetric(filters/float64(b.N), "filter-units/op")
		})
	}
}

func meteredSite(b *testing.B) (_ *audittest.Site, take func() meter.Units) {
	const region = "eu-west-1"
	e, units := emulator.Shared(b), meter.New()
	var oneAtATime sync.Mutex
	client := e.Intercepted(region, func(call emulator.Call) (emulator.Reply, error) {
		oneAtATime.Lock()
		defer oneAtATime.Unlock()
		reply, err := call.Forward()
		if err == nil {
			err = units.Observe(call.Operation, call.Body, reply.Body, reply.Status != http.StatusOK)
		}
		return reply, err
	})
	return audittest.NewOn(b, Home{Configure: func(t testing.TB, config *broker.Config) {
		config.Store, config.AuditSpillBytes = dynamostore.New(client, e.Table(t, region)), 4<<10
	}}), units.Take
}
