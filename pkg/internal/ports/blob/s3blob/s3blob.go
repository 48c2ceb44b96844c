// Package s3blob keeps blobs as the objects of an S3 bucket that no other instance uses.
package s3blob

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/parleymq/parley/pkg/internal/ports/awsconfig"
	"github.com/parleymq/parley/pkg/internal/ports/blob"
)

// attemptTimeout lets the largest blob cross a slow line.
const attemptTimeout = 2 * time.Minute

// Store implements blob.Store. Its caller needs s3:ListBucket, without which S3 hides that an object is missing.
type Store struct {
	client *s3.Client
	bucket string
}

// New makes no call.
func New(config aws.Config, bucket string) *Store {
	return &Store{s3.NewFromConfig(awsconfig.WithTimeout(config, attemptTimeout), func(options *s3.Options) {
		// An emulator has no host name per bucket.
		options.UsePathStyle = options.BaseEndpoint != nil
		options.DisableLogOutputChecksumValidationSkipped = true
	}), bucket}
}

func (s *Store) failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("S3 bucket %s: %w", s.bucket, err)
}

// CallsAtOnce implements blob.Remote. It is the number of idle connections that the SDK keeps for a host.
func (*Store) CallsAtOnce() int { return 10 }

// Put implements blob.Store.
func (s *Store) Put(ctx context.Context, key string, data []byte) error {
	if err := blob.CheckKey(key); err != nil {
		return err
	}
	_, err := s.client.PutObject(ctx, &s3.PutObjectInput{Bucket: &s.bucket, Key: &key, Body: bytes.NewReader(data)})
	return s.failure(err)
}

// Get implements blob.Store.
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	if err := blob.CheckKey(key); err != nil {
		return nil, err
	}
	return s.read(ctx, key)
}

func (s *Store) read(ctx context.Context, key string) ([]byte, error) {
	object, err := s.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: &key, ChecksumMode: types.ChecksumModeEnabled})
	if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
		return nil, blob.ErrNotFound
	}
	if err != nil {
		return nil, s.failure(err)
	}
	defer object.Body.Close()
	data, err := io.ReadAll(object.Body)
	if err != nil {
		return nil, s.failure(err)
	}
	return data, nil
}

// Delete implements blob.Store.
func (s *Store) Delete(ctx context.Context, key string) error {
	if err := blob.CheckKey(key); err != nil {
		return err
	}
	_, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.bucket, Key: &key})
	return s.failure(err)
}

// List implements blob.Store. It leaves out objects that are not named as blobs are.
func (s *Store) List(ctx context.Context, after string) iter.Seq2[blob.Info, error] {
	return func(yield func(blob.Info, error) bool) {
		input := &s3.ListObjectsV2Input{Bucket: &s.bucket}
		if after != "" {
			input.StartAfter = &after
		}
		for pages := s3.NewListObjectsV2Paginator(s.client, input); pages.HasMorePages(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				yield(blob.Info{}, s.failure(err))
				return
			}
			for _, object := range page.Contents {
				info := blob.Info{Key: aws.ToString(object.Key), StoredAt: aws.ToTime(object.LastModified)}
				if blob.CheckKey(info.Key) == nil && !yield(info, nil) {
					return
				}
			}
		}
	}
}
