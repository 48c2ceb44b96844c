package s3blob

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/parleymq/parley/pkg/internal/ports/blob"
)

// ownerObject is not named as a blob is, so no sweep sees it.
const ownerObject = "parley-owner"

// OwnerError says that the bucket is another broker's.
type OwnerError struct{ Bucket, Owner, Claimant string }

func (e *OwnerError) Error() string {
	return fmt.Sprintf("S3 bucket %s belongs to broker %.40q and this is broker %q; "+
		"give each instance its own bucket, or delete the object %s if that broker is gone for good",
		e.Bucket, e.Owner, e.Claimant, ownerObject)
}

// Owner returns the id of the broker that has claimed the bucket, or "".
func (s *Store) Owner(ctx context.Context) (string, error) {
	owner, err := s.read(ctx, ownerObject)
	if errors.Is(err, blob.ErrNotFound) {
		return "", nil
	}
	return string(owner), err
}

// Claim marks the bucket as one broker's, and fails with an *OwnerError if it is another's.
// Two instances in one bucket would each delete the other's blobs as unused.
func (s *Store) Claim(ctx context.Context, brokerID string) error {
	owner, err := s.Owner(ctx)
	if err == nil && owner == "" {
		_, putErr := s.client.PutObject(ctx, &s3.PutObjectInput{
			Bucket: &s.bucket, Key: aws.String(ownerObject), Body: strings.NewReader(brokerID), IfNoneMatch: aws.String("*"),
		})
		if owner, err = s.Owner(ctx); owner == "" && putErr != nil {
			return s.failure(putErr)
		}
	}
	if err == nil && owner != brokerID {
		return &OwnerError{s.bucket, owner, brokerID}
	}
	return err
}
