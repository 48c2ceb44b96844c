package audit_test

import (
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/internal/audit/reading"
	. "github.com/parleymq/parley/pkg/internal/tests/brokertest"
	"github.com/parleymq/parley/pkg/parley"
)

func expectNoDialogs(t *testing.T, site *audittest.Site) {
	t.Helper()
	Equal(t, openDialogs(t, site.Master), nil)
	Equal(t, openDialogs(t, site.Child), nil)
	Equal(t, List(t, site.Child.Transmission, parley.Filter{}), nil)
}

func TestTheMasterEndsDialogsAtItsInterval(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	Must(audit.InitMaster(AsAdmin(t), site.Master.Client, audit.MasterOptions{RotateEvery: new(time.Hour)}))(t)
	shipper := site.Child.Shipper("shop")
	for round := range 3 {
		ship(t, shipper, numbered(round+1, round+1))
		site.Pass(59 * time.Minute)
		Equal(t, len(openDialogs(t, site.Master)), 1)
		site.Pass(2 * time.Minute)
		expectNoDialogs(t, site)
	}
	expectPositions(t, site.Rows(reading.Query{}), 1, 3)
}

func TestRotationUnderLoadLosesAndReordersNothing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		site, random, last, rotated := audittest.New(t), rand.New(rand.NewPCG(seed, 0)), 0, 0
		Must(audit.InitMaster(AsAdmin(t), site.Master.Client, audit.MasterOptions{RotateEvery: new(time.Minute)}))(t)
		shipper := site.Child.Shipper("shop")
		for range 200 {
			switch random.IntN(8) {
			case 0, 1:
				ship(t, shipper, numbered(last+1, last+3))
				last += 3
			case 2:
				rotated += Must(audit.Rotate(AsAdmin(t), site.Master.Client))(t)
			case 3:
				site.Master.Turn()
				site.Child.Turn()
			case 4:
				site.Clock.Advance(20 * time.Second)
				site.Tick()
			default:
				for _, frame := range site.TakeFrames() {
					for range random.IntN(3) {
						site.Deliver(frame)
					}
				}
			}
		}
		for range 40 {
			site.Pass(2 * time.Minute)
		}
		if t.Logf("seed %d: %d rotations", seed, rotated); rotated == 0 {
			t.Fatal("no dialog was rotated")
		}
		expectPositions(t, site.Rows(reading.Query{}), 1, int64(last))
		expectNoDialogs(t, site)
	}
}

func TestAFailedDialogIsReplacedWithNoShipperRunning(t *testing.T) {
	t.Parallel()
	for name, request := range map[string]parley.EndRequest{
		"error": {Error: &parley.DialogError{Code: 1, Description: "stop"}}, "plain end": {}, "cleanup": {Cleanup: true},
	} {
		t.Run(name, func(t *testing.T) {
			site := audittest.New(t)
			shipper := site.Child.Shipper("shop")
			ship(t, shipper, numbered(1, 5))
			site.Run()
			ship(t, shipper, numbered(6, 9))
			request.Handle = openDialogs(t, site.Master)[0].Handle
			site.Master.Finish(request)
			site.Pass(time.Minute)
			expectPositions(t, site.Rows(reading.Query{}), 1, 9)
			Equal(t, len(openDialogs(t, site.Child)), 1)
		})
	}
}

func TestAShipperReplacesAFailedDialogItself(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	shipper := site.Child.Shipper("shop")
	ship(t, shipper, numbered(1, 5))
	site.Run()
	ship(t, shipper, numbered(6, 7))
	site.Master.Finish(parley.EndRequest{Handle: openDialogs(t, site.Master)[0].Handle, Error: &parley.DialogError{Code: 1, Description: "stop"}})
	site.Settle()
	Equal(t, Must(shipper.Obstacle(AsAdmin(t)))(t), "stop")
	ship(t, shipper, numbered(8, 9))
	expectPositions(t, site.Rows(reading.Query{}), 1, 9)
}

func TestAMasterThatRejectsAChildIsTriedSlowlyAndLosesNothing(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	Must(audit.InitMaster(AsAdmin(t), site.Master.Client, audit.MasterOptions{}))(t)
	Must(site.Master.Apply(`services: [{name: //parley/audit/Master, queue: parley_audit, contracts: [//parley/audit/Changes], send: [members]}]`, parley.ApplyOptions{}))(t)
	ship(t, site.Child.Shipper("shop"), numbered(1, 5))
	for range 360 {
		site.Pass(10 * time.Second)
	}
	if tries := len(List(t, site.Master.Dialogs, parley.Filter{State: "CLOSED"})); tries < 5 || tries > 25 {
		t.Fatalf("%d dialogs were tried in an hour", tries)
	}
	Must(audit.InitMaster(AsAdmin(t), site.Master.Client, audit.MasterOptions{Unencrypted: []string{AddressOf("*")}}))(t)
	site.Pass(6 * time.Minute)
	expectPositions(t, site.Rows(reading.Query{}), 1, 5)
}

func TestAnErrorDoesNotCostTheMessagesThatItOvertakes(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	shipper := site.Child.Shipper("shop")
	ship(t, shipper, numbered(1, 2))
	site.Run()
	restore := site.Child.Backup()
	for from := 3; from < 9; from += 2 {
		ship(t, shipper, numbered(from, from+1))
	}
	site.Settle()
	restore()
	ship(t, shipper, numbered(9, 10))
	site.Settle()
	Equal(t, List(t, site.Master.Messages, parley.Filter{Queue: "parley_audit"})[0].Kind, parley.KindError)
	site.Pass(time.Minute)
	expectPositions(t, site.Rows(reading.Query{}), 1, 10)
	Equal(t, len(openDialogs(t, site.Master)), 1)
}

func TestARestoredMasterShowsItsGap(t *testing.T) {
	t.Parallel()
	site := audittest.New(t)
	shipper := site.Child.Shipper("shop")
	ship(t, shipper, numbered(1, 5))
	site.Run()
	restore := site.Master.Backup()
	ship(t, shipper, numbered(6, 9))
	site.Run()
	restore()
	ship(t, shipper, numbered(10, 12))
	site.Pass(time.Minute)
	Equal(t, site.Lag()[0].Missing, []audit.Missing{{Stream: "stream", Span: audit.Span{From: 6, To: 9}}})
	ship(t, shipper, numbered(1, 12))
	expectPositions(t, site.Rows(reading.Query{}), 1, 5, 10, 12, 6, 9)
}
