package seen

import (
	"fmt"
	"math/rand/v2"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/pkg/internal/audit/audittest"
	"github.com/parleymq/parley/pkg/parley"
)

func TestRunsThatComeInAnyOrderAreAllFoundAmongMorePagesThanAreCached(t *testing.T) {
	const runs, length = 40, 500
	shipper := audittest.New(t).Child.Shipper("shop")
	index, random := Open(shipper), rand.New(rand.NewPCG(1, 2))
	keyOf := func(number int) string { return fmt.Sprintf("%06d%0200d", number, 0) }
	for _, run := range random.Perm(runs) {
		for i := range length {
			number := run*length + i
			Check(t, index.add(t.Context(), entry{Key: keyOf(2 * number), Name: Name{Stream: "s", Position: int64(number)}}))
		}
		Must(shipper.Client.Commit(t.Context(), parley.CommitRequest{Ops: index.Writes()}))(t)
	}
	for _, reader := range []*Index{index, Open(shipper)} {
		for number := range 2 * runs * length {
			got, found, err := reader.find(t.Context(), keyOf(number))
			if Check(t, err); found != (number%2 == 0) || found && got.Position != int64(number/2) {
				t.Fatalf("key %d gives %+v and %v", number, got, found)
			}
		}
		Equal(t, len(reader.pages), cachedPages)
	}
}
