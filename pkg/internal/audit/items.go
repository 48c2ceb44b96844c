package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/parleymq/parley/pkg/internal/audit/items"
)

// skipDamagedItem goes on without a damaged item, which verification reports.
func skipDamagedItem(err error) error {
	if errors.Is(err, items.ErrDamaged) {
		return nil
	}
	return err
}

// idOf makes a short key of names that may be long or hold any character.
func idOf(names ...any) string {
	digest := sha256.New()
	for _, name := range names {
		fmt.Fprintf(digest, "%q", fmt.Sprint(name))
	}
	return hex.EncodeToString(digest.Sum(nil)[:16])
}

// Sortable writes a number that is not negative so that the texts order as the numbers do.
func Sortable(number int64) string { return fmt.Sprintf("%019d", number) }
