package serverless

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/parleymq/parley/pkg/internal/activation"
	"github.com/parleymq/parley/pkg/internal/activation/lambdainvoker"
	"github.com/parleymq/parley/pkg/internal/api"
	"github.com/parleymq/parley/pkg/internal/broker"
	"github.com/parleymq/parley/pkg/internal/homes/builtins"
	"github.com/parleymq/parley/pkg/internal/ports/blob/s3blob"
	"github.com/parleymq/parley/pkg/internal/ports/keys/kmskeys"
	"github.com/parleymq/parley/pkg/internal/ports/store/dynamostore"
	"github.com/parleymq/parley/pkg/internal/ports/transport"
	"github.com/parleymq/parley/pkg/internal/ports/transport/httptransport"
	"github.com/parleymq/parley/pkg/internal/ports/transport/sqstransport"
)

const (
	shards = 4
	// spillBytes is about where S3 becomes cheaper than DynamoDB.
	spillBytes = 4 << 10
)

// Instance is the broker and the AWS resources around it.
type Instance struct {
	broker     *broker.Broker
	api        http.Handler
	dispatcher *activation.Dispatcher
	wakeups    *wakeups
	cloud      *cloud
	logger     *slog.Logger
	blobs      *s3blob.Store
	ownsBucket bool
}

func open(ctx context.Context, c *cloud, logger *slog.Logger) (*Instance, error) {
	in := &Instance{wakeups: newWakeups(), cloud: c, logger: logger, blobs: s3blob.New(c.config, c.bucket)}
	items := dynamostore.New(c.config, c.table)
	var err error
	in.broker, err = broker.Open(ctx, broker.Config{
		Store: items, Blobs: in.blobs, Keys: kmskeys.New(c.config, c.kmsAlias, items),
		Transport: transport.ByAddress{HTTP: httptransport.New(nil), SQS: sqstransport.New(c.config)},
		Wakeups:   in.wakeups, Logger: logger, CheckHandler: c.askAboutHandler,
		Name: c.name, Address: c.inboundQueue, Shards: shards, Shared: true, Metered: true,
		SpillBytes: spillBytes, AuditSpillBytes: spillBytes,
		OnReady: in.wakeups.groupsReady, OnMissed: in.wakeups.askForSweep, SweepRecovers: !c.quickRecovery,
	})
	if err != nil {
		return nil, err
	}
	in.api = api.NewHandler(api.Routes(in.broker), logger)
	in.dispatcher = activation.New(activation.Config{
		Broker: in.broker, Logger: logger, Builtins: builtins.All(), Functions: lambdainvoker.New(c.config),
		ReadersPerProcess: readersPerInvocation, More: c.startReader, IndexLag: readerPatience, Missed: in.wakeups.askForSweep,
	})
	return in, nil
}
