package pgdb

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"
)

// Fingerprint tells a row of the log from another that has the same id after a restore.
func Fingerprint(id, xid int64, madeAt time.Time) uint64 {
	digest := sha256.Sum256(fmt.Appendf(nil, "%d %d %d", id, xid, madeAt.UnixMicro()))
	return binary.BigEndian.Uint64(digest[:])
}
