package state

import (
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/parleymq/parley/pkg/internal/broker/txn"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/dialog"
	"github.com/parleymq/parley/pkg/parley"
)

// Families of index partitions. Each is spread over the instance's shards.
const (
	ReadyFamily   = "ready#"  // + queue
	ParkedFamily  = "parked#" // + queue
	GroupsFamily  = "groups#" // + queue
	DialogsFamily = "dialogs"
	ClosedFamily  = "closed"
	// What is due is split in three, so that the transmission queue and busy groups can be listed by themselves.
	TransmitFamily = "transmit"
	BusyFamily     = "busy"
	TimedFamily    = "timed"
)

// IndexEndpoint files an endpoint under its next due time, and under its service and state.
func IndexEndpoint(db *txn.DB, e *dialog.Endpoint, item *store.Item) {
	if e.Unacknowledged() > 0 || e.Owes() != "" {
		item.Indexed[store.Due] = db.DueKey(TransmitFamily, item.Key, dialog.Earliest(e.DueAt(), txn.Never))
	} else {
		item.Indexed[store.Due] = db.DueKey(TimedFamily, item.Key, e.DueAt())
	}
	family, handle := DialogsFamily, strings.TrimPrefix(item.Key.Partition, dialogPrefix)
	if e.Closed() {
		family = ClosedFamily
	}
	if !e.Closed() || !e.Initiator {
		sort := e.Service + txn.Separator + string(e.State()) + txn.Separator + txn.Sortable(stateSince(e)) + handle + keyTag(e.Succession.Key)
		item.Indexed[store.Listing] = db.IndexKey(family, item.Key, sort)
	}
	if e.Finished() && e.ForgetAt != 0 {
		item.ExpiresUnix = txn.TimeOf(e.ForgetAt).Unix()
	}
}

// keyTag ends a listing entry, so that a search by key reads few items.
func keyTag(key string) string {
	if key == "" {
		return "#"
	}
	return "#" + strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(key))), 16)
}

// listedTag is empty in an entry that the first release wrote.
func listedTag(entry store.Entry) string {
	last := entry.Sort[strings.LastIndex(entry.Sort, txn.Separator)+1:]
	if start := strings.IndexByte(last, '#'); start >= 0 {
		return last[start:]
	}
	return ""
}

// MayHaveKey reports whether a listing entry can be that of a dialog with the key.
func MayHaveKey(entry store.Entry, key string) bool {
	tag := listedTag(entry)
	return tag == "" || tag == keyTag(key)
}

// MayBeKeyed reports whether a listing entry can be that of a dialog with any key.
func MayBeKeyed(entry store.Entry) bool { return listedTag(entry) != keyTag("") }

// ListedAs reads a dialog's service and state from its listing entry, without a read of the item.
func ListedAs(entry store.Entry) (service string, state parley.DialogState) {
	service, rest, _ := strings.Cut(entry.Sort, txn.Separator)
	name, _, _ := strings.Cut(rest, txn.Separator)
	return service, parley.DialogState(name)
}

// stateSince is when an endpoint failed or heard the other side's end, and otherwise when it was made.
// A watch that has yet to fire does not age, since it reclaims its dialog itself; nor does a drained dialog that waits for timers.
func stateSince(e *dialog.Endpoint) int64 {
	switch e.State() {
	case parley.StateStartedOutbound:
		if e.FarService == parley.NotificationService {
			return txn.Never
		}
	case parley.StateError:
		return e.FailedAt
	case parley.StateDisconnectedInbound:
		if e.Lingering() {
			return txn.Never
		}
		return e.Peer.EndedAt
	}
	return e.CreatedAt
}

// ListedSince reads stateSince from a dialog's listing entry.
func ListedSince(entry store.Entry) int64 {
	return txn.NumberAt(entry.Sort[strings.LastIndex(entry.Sort, txn.Separator)+1:])
}

// ReadyRank sorts ready groups by priority, and then by how long they have waited.
func ReadyRank(g *dialog.Group) string {
	first := g.Waiting()[0]
	return strconv.Itoa(10-first.Priority) + txn.Sortable(first.Since) + g.ID
}

// IndexGroup files a group under its status, its next due time and its queue.
func IndexGroup(db *txn.DB, g *dialog.Group, item *store.Item) {
	dueFamily := TimedFamily
	switch g.Status() {
	case parley.GroupReady:
		item.Indexed[store.Ready] = db.IndexKey(ReadyFamily+g.Queue, item.Key, ReadyRank(g))
	case parley.GroupParked:
		item.Indexed[store.Ready] = db.IndexKey(ParkedFamily+g.Queue, item.Key, g.ID)
	case parley.GroupLeased, parley.GroupDelayed:
		dueFamily = BusyFamily
	}
	item.Indexed[store.Due] = db.DueKey(dueFamily, item.Key, g.DueAt())
	item.Indexed[store.Listing] = db.IndexKey(GroupsFamily+g.Queue, item.Key, g.ID)
}

// DialogStates are all states of an endpoint. The last is the closed one.
var DialogStates = []parley.DialogState{
	parley.StateStartedOutbound, parley.StateStartedInbound, parley.StateConversing,
	parley.StateDisconnectedInbound, parley.StateDisconnectedOutbound, parley.StateError, parley.StateClosed,
}
