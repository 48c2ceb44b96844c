package audit_test

import (
	"fmt"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

var (
	stream = audit.Stream{Name: "stream"}
	epoch  = time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)
)

// numbered makes the changes at the positions from to to, a second apart.
func numbered(from, to int) []audit.Change {
	var changes []audit.Change
	for n := from; n <= to; n++ {
		changes = append(changes, audit.Change{
			Position: int64(n), Fingerprint: 7, Table: "orders", Op: audit.Insert,
			Time: epoch.Add(time.Duration(n) * time.Second).UnixMicro(), After: fmt.Appendf(nil, `{"n":%d}`, n),
		})
	}
	return changes
}

func ship(t *testing.T, shipper *audit.Shipper, changes []audit.Change) {
	t.Helper()
	var batch audit.Batch
	for i, change := range changes {
		if batch.Add(change) || i == len(changes)-1 {
			Check(t, shipper.Ship(AsAdmin(t), stream, batch.Changes))
			batch = audit.Batch{}
		}
	}
}

func positionsOf(rows []audit.Row) []int64 {
	var positions []int64
	for _, row := range rows {
		positions = append(positions, row.Position)
	}
	return positions
}

// expectPositions takes pairs of a first and a last position.
func expectPositions(t *testing.T, rows []audit.Row, bounds ...int64) {
	t.Helper()
	var wanted []int64
	for i := 0; i < len(bounds); i += 2 {
		for position := bounds[i]; position <= bounds[i+1]; position++ {
			wanted = append(wanted, position)
		}
	}
	Equal(t, positionsOf(rows), wanted)
}

func openDialogs(t *testing.T, i *audittest.Instance) []parley.Dialog {
	t.Helper()
	return List(t, i.Dialogs, parley.Filter{})
}

func TestInitAgainKeepsSettingsAndWhatAnAdminChanged(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	Must(audit.InitMaster(AsAdmin(t), site.Master.Client, audit.MasterOptions{RotateEvery: new(time.Hour)}))(t)
	Must(site.Master.Apply(`queues: [{name: parley_audit, activation: {builtin: audit, max_readers: 9}}]`, parley.ApplyOptions{}))(t)
	before := Must(site.Master.Client.Catalog(AsAdmin(t)))(t)
	Equal(t, Must(audit.InitMaster(AsAdmin(t), site.Master.Client, audit.MasterOptions{}))(t).Settings, audit.Settings{RotateEvery: time.Hour})
	Equal(t, string(Must(site.Master.Client.Catalog(AsAdmin(t)))(t)), string(before))
}

func TestInitRaisesTheFirstReleasesMessagesPerTurn(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	Must(site.Master.Apply(`queues: [{name: parley_audit, activation: {builtin: audit, max_messages: 8}}]`, parley.ApplyOptions{}))(t)
	Must(audit.InitMaster(AsAdmin(t), site.Master.Client, audit.MasterOptions{}))(t)
	Equal(t, Must(site.Master.Catalog(AsAdmin(t)))(t).Document.Queues[0].Activation.MaxMessages, 32)
}

func TestAnInstanceThatIsNoMasterSaysSo(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	_, err := audit.Lag(AsAdmin(t), site.Child.Client, time.Time{})
	Contains(t, fmt.Sprint(err), "not an audit master", "parley audit init")
}
