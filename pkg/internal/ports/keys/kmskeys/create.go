package kmskeys

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/aws-sdk-go-v2/service/kms/types"
	"github.com/aws/smithy-go"

	"github.com/parleymq/parley/pkg/internal/ports/keys"
	"github.com/parleymq/parley/pkg/internal/ports/store"
	"github.com/parleymq/parley/pkg/internal/rules/codec"
)

const (
	// One call waits this long for KMS. A rotation waits twice, and must fit API Gateway's 29 seconds.
	lagPause = 250 * time.Millisecond
	lagTries = 20
	// longestLag is well past the five minutes that AWS gives tags and aliases to take effect.
	longestLag = time.Hour
	// claimLife is how long other processes wait for the one that has set out to call CreateKey.
	claimLife = time.Minute
	saveTries = 3
)

// creation records the key that was made for an alias. CreateKey cannot be repeated safely, and KMS may refuse the alias for
// minutes, so later calls and other processes go on from this record. It is kept for good, since the alias lags too.
type creation struct {
	// Key is an ARN. It is empty while a process is calling CreateKey.
	Key string `cbor:"1,keyasint,omitempty"`
	At  int64  `cbor:"2,keyasint"`
}

var errBeingMade = errors.New("another process is making it")

// create makes the key and its alias, or goes on with an earlier attempt, and returns the key once KMS shows it.
func (s *Store) create(ctx context.Context, name string, use keys.Use) (*kms.GetPublicKeyOutput, error) {
	var made creation
	err := s.whileLagging(ctx, func() (err error) {
		made, err = s.recordedKey(ctx, name, use)
		return err
	}, func(err error) bool { return errors.Is(err, errBeingMade) })
	if err != nil {
		return nil, err
	}
	var output *kms.GetPublicKeyOutput
	err = s.whileLagging(ctx, func() (err error) {
		output, err = s.giveAlias(ctx, name, made.Key)
		return err
	}, mayBeLag)
	switch {
	case hasCode(err, "NotFoundException", "KMSInvalidStateException") && s.since(made) > longestLag:
		return nil, errors.Join(fmt.Errorf("key %s has been deleted, so the next call makes another: %w", made.Key, err), s.forget(ctx, name))
	case mayBeLag(err):
		return nil, fmt.Errorf("KMS does not let the new key %s be used yet, which can last five minutes; "+
			"repeat the command, which goes on with that key: %w", made.Key, err)
	}
	return output, err
}

func (s *Store) whileLagging(ctx context.Context, try func() error, isLag func(error) bool) error {
	err := try()
	for tries := 1; tries < lagTries && isLag(err) && s.clock.Pause(ctx, lagPause) == nil; tries++ {
		err = try()
	}
	return err
}

// mayBeLag reports whether KMS gives this answer for a key, tag or alias that it has not seen everywhere yet.
func mayBeLag(err error) bool {
	return hasCode(err, "AccessDeniedException", "NotFoundException", "KMSInvalidStateException")
}

func hasCode(err error, codes ...string) bool {
	refusal, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode())
}

func (s *Store) giveAlias(ctx context.Context, name, key string) (*kms.GetPublicKeyOutput, error) {
	_, err := s.client.CreateAlias(ctx, &kms.CreateAliasInput{AliasName: s.alias(name), TargetKeyId: &key})
	taken := hasCode(err, "AlreadyExistsException")
	if err != nil && !taken {
		return nil, err
	}
	output, err := s.client.GetPublicKey(ctx, &kms.GetPublicKeyInput{KeyId: s.alias(name)})
	if err == nil && taken && aws.ToString(output.KeyId) != key {
		// A process that does not share the record was first, so this key will never be used.
		_, err = s.client.ScheduleKeyDeletion(ctx, &kms.ScheduleKeyDeletionInput{KeyId: &key})
	}
	return output, err
}

// recordedKey returns the name's record, and makes the key if there is none. The claim is durable before CreateKey is called.
func (s *Store) recordedKey(ctx context.Context, name string, use keys.Use) (made creation, err error) {
	item, err := s.records.Get(ctx, s.recordKey(name))
	if err != nil {
		return made, err
	}
	if item.Version != store.Absent {
		if err := codec.Decode("the record of a KMS key", item.Data, &made); err != nil || made.Key != "" {
			return made, err
		} else if s.since(made) < claimLife {
			return made, errBeingMade
		}
	}
	made.At = s.clock.Now().UnixNano()
	err = s.records.Commit(ctx, []store.Write{{Item: s.record(name, made), Expect: item.Version}})
	if _, lost := errors.AsType[*store.ConditionError](err); lost || errors.Is(err, store.ErrConflict) {
		return made, errBeingMade
	} else if err != nil {
		return made, err
	}
	return s.createKey(ctx, name, use)
}

// createKey outlasts its caller, since a key whose ARN is not recorded is billed and never used.
func (s *Store) createKey(ctx context.Context, name string, use keys.Use) (creation, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	spec, usage := specOf(use)
	created, err := s.client.CreateKey(ctx, &kms.CreateKeyInput{
		KeySpec: spec, KeyUsage: usage, Description: aws.String("Parley " + s.prefix + " " + name),
		Tags: []types.Tag{{TagKey: aws.String(Tag), TagValue: &s.prefix}},
	})
	if err != nil {
		return creation{}, errors.Join(err, s.forget(ctx, name))
	}
	made := creation{Key: aws.ToString(created.KeyMetadata.Arn), At: s.clock.Now().UnixNano()}
	for range saveTries {
		if err = s.records.Commit(ctx, []store.Write{{Item: s.record(name, made), Unconditional: true}}); err == nil {
			return made, nil
		}
	}
	return made, fmt.Errorf("key %s was made and could not be recorded; schedule its deletion: %w", made.Key, err)
}

func (s *Store) forget(ctx context.Context, name string) error {
	return s.records.Commit(ctx, []store.Write{{Action: store.Delete, Item: store.Item{Key: s.recordKey(name)}, Unconditional: true}})
}

func (s *Store) recordKey(name string) store.Key {
	return store.Key{Partition: "kms", Sort: *s.alias(name)}
}

func (s *Store) record(name string, made creation) store.Item {
	return store.Item{Key: s.recordKey(name), Version: store.Version(rand.Uint64() | 1), Data: codec.Encode(made)}
}

func (s *Store) since(made creation) time.Duration { return s.clock.Now().Sub(time.Unix(0, made.At)) }
