package kmskeys

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kms"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/emulator"
	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/internal/ports/keys"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/store/memory"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
)

// account is KMS behind refusals that the test sets, and the store that an instance's processes share.
type account struct {
	t       *testing.T
	prefix  string
	records *memory.Store
	clock   skippingClock

	mutex   sync.Mutex
	refused map[string]string
	passed  map[string]int
}

type skippingClock struct{ *clock.Manual }

func (c skippingClock) Pause(_ context.Context, duration time.Duration) error {
	c.Advance(duration)
	return nil
}

func newAccount(t *testing.T) *account {
	return &account{
		t: t, prefix: "parley/" + rand.Text(), records: memory.New(), clock: skippingClock{clock.NewManual(time.Now())}, passed: map[string]int{},
	}
}

func (a *account) process() *Store {
	s := New(emulator.SharedKMS(a.t).Intercepted("eu-west-1", func(call emulator.Call) (emulator.Reply, error) {
		a.mutex.Lock()
		defer a.mutex.Unlock()
		if code := a.refused[call.Operation]; code != "" {
			return emulator.Refusal(http.StatusBadRequest, code, "by the test"), nil
		}
		a.passed[call.Operation]++
		return call.Forward()
	}), a.prefix, a.records)
	s.clock = a.clock
	return s
}

func (a *account) open() error {
	return ErrorOf(a.process().Open(a.t.Context(), "signing-2", keys.Signing))
}

func TestEachKindOfLagCostsOneKey(t *testing.T) {
	for _, refused := range []map[string]string{
		{"CreateAlias": "AccessDeniedException"}, {"CreateAlias": "NotFoundException"},
		{"CreateAlias": "KMSInvalidStateException"}, {"GetPublicKey": "NotFoundException"},
	} {
		a := newAccount(t)
		a.refused = refused
		for range 5 {
			Contains(t, a.open().Error(), "repeat the command", ":key/")
			a.clock.Advance(time.Minute)
		}
		a.refused = nil
		Check(t, a.open())
		Equal(t, a.passed["CreateKey"], 1, refused)
		Equal(t, a.passed["ScheduleKeyDeletion"], 0, refused)
	}
}

func TestRivalsMakeOneKey(t *testing.T) {
	a := newAccount(t)
	var rivals sync.WaitGroup
	for range 8 {
		s := a.process()
		s.clock = clock.NewManual(a.clock.Now())
		rivals.Go(func() { _, _ = s.Open(t.Context(), "signing-2", keys.Signing) }) // one may give up waiting for the other
	}
	rivals.Wait()
	Check(t, a.open())
	Equal(t, a.passed["CreateKey"], 1)
}

func TestARefusedCreateKeyHoldsNobodyUp(t *testing.T) {
	a := newAccount(t)
	a.refused = map[string]string{"CreateKey": "AccessDeniedException"}
	Contains(t, a.open().Error(), "CreateKey", "AccessDenied")
	a.refused = nil
	Check(t, a.open())
}

func TestTheClaimOfAProcessThatDiedRunsOut(t *testing.T) {
	a := newAccount(t)
	Check(t, a.records.Commit(t.Context(), []store.Write{{Item: a.process().record("signing-2", creation{At: a.clock.Now().UnixNano()})}}))
	Contains(t, a.open().Error(), "another process")
	a.clock.Advance(claimLife)
	Check(t, a.open())
}

func TestAKeyThatWasDeletedBeforeItGotItsAliasIsReplaced(t *testing.T) {
	a := newAccount(t)
	a.refused = map[string]string{"CreateAlias": "KMSInvalidStateException"}
	Contains(t, a.open().Error(), "repeat the command")
	a.clock.Advance(longestLag)
	Contains(t, a.open().Error(), "has been deleted")
	a.refused = nil
	Check(t, a.open())
	Equal(t, a.passed["CreateKey"], 2)
}

func TestAKeyThatLostItsAliasToAnotherIsDeleted(t *testing.T) {
	a := newAccount(t)
	late := a.process()
	spare := Must(late.recordedKey(t.Context(), "signing-2", keys.Signing))(t)
	a.records = memory.New()
	Check(t, a.open())
	Equal(t, *Must(late.create(t.Context(), "signing-2", keys.Signing))(t).KeyId == spare.Key, false)
	Equal(t, Must(late.client.DescribeKey(t.Context(), &kms.DescribeKeyInput{KeyId: &spare.Key}))(t).KeyMetadata.KeyState, "PendingDeletion")
}

// These bytes are stored in users' tables, and must never change.
func TestARecordOfFormat1Opens(t *testing.T) {
	var made creation
	Check(t, codec.Decode("a record", Must(hex.DecodeString("01a2016361726e0207"))(t), &made))
	Equal(t, made, creation{Key: "arn", At: 7})
}
