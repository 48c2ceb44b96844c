package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/ports/awsconfig"
	"github.com/parleymq/parley/pkg/internal/ports/blob/s3blob"
	"github.com/parleymq/parley/pkg/internal/ports/keys"
	"github.com/parleymq/parley/pkg/internal/ports/keys/filekeys"
	"github.com/parleymq/parley/pkg/internal/ports/keys/kmskeys"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/ports/store/dynamostore"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/ports/transport/sqstransport"
)

// ports are a served instance's store, blobs and SQS queue.
type ports struct {
	// aws runs on first use, so that an instance that needs no AWS never looks for its configuration or credentials.
	aws   func() (aws.Config, error)
	sqs   func() (*sqstransport.Transport, error)
	inbox *sqstransport.Inbox
	close func() error
}

// openPorts gives config its store and blobs, and the settings that go with them.
func openPorts(ctx context.Context, options Options, config *broker.Config) (*ports, error) {
	p := &ports{close: func() error { return nil }}
	p.aws = sync.OnceValues(func() (aws.Config, error) { return awsconfig.Load(context.WithoutCancel(ctx)) })
	p.sqs = sync.OnceValues(func() (*sqstransport.Transport, error) {
		loaded, err := p.aws()
		return sqstransport.New(loaded), err
	})
	if options.Inbox != "" {
		var err error
		if p.inbox, err = p.openInbox(ctx, options.Inbox, config.Logger); err != nil {
			return nil, fmt.Errorf("--sqs-inbox: %w", err)
		}
	} else if options.Table == "" {
		// With neither SQS nor DynamoDB in the way, an acknowledgement comes quickly or not at all.
		config.FirstRetry = time.Second
	}
	if options.Table != "" {
		return p, p.useTable(ctx, options, config)
	}
	return p, p.useDirectory(options.Data, config)
}

func (p *ports) useDirectory(directory string, config *broker.Config) error {
	opened, err := OpenDirectory(directory, config.Logger)
	if err != nil {
		return err
	}
	config.Store, config.Blobs, config.Backup, p.close = opened.Store, opened.Blobs, opened.Backup, opened.Close
	return nil
}

func (p *ports) useTable(ctx context.Context, options Options, config *broker.Config) error {
	loaded, err := p.aws()
	if err != nil {
		return err
	}
	if loaded.Region = cmp.Or(loaded.Region, sqstransport.RegionOf(options.Inbox)); loaded.Region == "" {
		return errors.New("--dynamodb-table: no region to look for the table in; set AWS_REGION")
	}
	blobs := s3blob.New(loaded, options.Bucket)
	config.Store, config.Blobs = dynamostore.New(loaded, options.Table), blobs
	config.Shards, config.SpillBytes, config.AuditSpillBytes, config.Shared = 4, 4<<10, 4<<10, true
	// Claim the bucket before background work starts, or the sweep of orphaned blobs could delete another instance's.
	idle, err := broker.Open(ctx, *config)
	if err != nil {
		return err
	}
	return blobs.Claim(ctx, idle.ID())
}

// Send is the instance's SQS transport.
func (p *ports) Send(ctx context.Context, parcel transport.Parcel) ([]byte, error) {
	queues, err := p.sqs()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", transport.ErrNotSent, err)
	}
	return queues.Send(ctx, parcel)
}

func (p *ports) openKeys(options Options, items store.Store) (keys.Store, error) {
	if options.KMSAlias == "" {
		return filekeys.New(filepath.Join(options.Data, keysPart)), nil
	}
	loaded, err := p.aws()
	if err == nil && loaded.Region == "" {
		err = errors.New("--kms-alias: no region to look for the keys in; set AWS_REGION")
	}
	return kmskeys.New(loaded, strings.Trim(strings.TrimPrefix(options.KMSAlias, "alias/"), "/"), items), err
}
