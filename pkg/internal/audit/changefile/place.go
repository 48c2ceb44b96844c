package changefile

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/parleymq/parley/pkg/internal/audit"
)

// Place is where an event stands in its database's log.
type Place struct {
	// Order is the time and the position, as text that mostly sorts as the log does. It is empty for an event without a position.
	// The time tells a restored database's changes from those that had the same positions before. Children store this text.
	Order string
	// Shared says that equal rows can have this place, as those of a bulk insert do.
	Shared bool
	// Snapshot says that the event was read from a table, and not from the log.
	Snapshot bool
	// Read is when the connector made the event, in Unix microseconds, or 0. One that it makes again has a later time.
	Read int64
}

const positionBytes = 200

// orderOf leaves out the microseconds, which only later connectors give.
func orderOf(microseconds int64, position ...[]byte) string {
	const zeros = "000000000000000"
	digits := strconv.AppendInt(make([]byte, 0, 20), max(microseconds, 0)/1000, 10)
	order := append(append(make([]byte, 0, positionBytes), zeros[min(len(digits), len(zeros)):]...), digits...)
	for _, part := range position {
		// With its length ahead of it, a longer number sorts after a shorter.
		order = append(order, ' ', byte('A'+min(utf8.RuneCount(part), 50)))
		for _, r := range string(part) {
			order = append(order, byte(max('!', min(r, 'z'))))
		}
	}
	if len(order) > positionBytes {
		return ""
	}
	return string(order)
}

func placeOf(envelope, source fields, when times, op audit.Op) Place {
	place := Place{Read: when.read}
	position, exact := positionOf(envelope, source, op)
	switch snapshot := string(source.get("snapshot")); {
	case op == audit.DDL:
		// It has no row that could be equal to another, so its time is enough where the position is missing.
		if place.Order = orderOf(when.made, position...); position == nil || place.Order == "" {
			place.Order = orderOf(cmp.Or(when.made, place.Read))
		}
	case position == nil:
	case op == audit.Snapshot || !slices.Contains([]string{"", "null", "false", `"false"`}, snapshot):
		// A snapshot has one position, and is never made again as it was. So its rows are ordered by when they were read.
		if place.Shared, place.Snapshot = true, true; place.Read != 0 {
			place.Order = orderOf(place.Read, append(position, strconv.AppendInt(nil, place.Read%1000, 10))...)
		}
	default:
		place.Order, place.Shared = orderOf(when.made, position...), !exact
	}
	return place
}

// positionOf returns nil for none, and reports whether the position is one row's alone.
func positionOf(envelope, source fields, op audit.Op) (position [][]byte, exact bool) {
	has := func(name string) bool { return len(source.loose(name)) > 0 }
	of := func(names ...string) [][]byte {
		parts := make([][]byte, len(names))
		for i, name := range names {
			parts[i] = source.loose(name)
		}
		return parts
	}
	switch {
	case has("commit_lsn") || has("change_lsn"):
		return of("commit_lsn", "change_lsn", "event_serial_no"), has("change_lsn") && has("event_serial_no")
	case has("file") && has("pos"):
		// The statements of a compressed transaction share a position, and only their order tells them apart.
		return append(of("file", "pos", "row"), envelope.within("transaction").loose("total_order")), has("row")
	case has("scn"):
		return of("scn", "txId", "rs_id", "ssn"), false
	case has("lsn"):
		// COPY logs many rows at once. Before version 2 a connector could use wal2json, which has one position for a transaction.
		version := string(source.loose("version"))
		old := strings.HasPrefix(version, "0.") || strings.HasPrefix(version, "1.")
		return of("txId", "lsn"), op != audit.Insert && !old && string(source.loose("connector")) == "postgresql"
	}
	return nil, false
}
