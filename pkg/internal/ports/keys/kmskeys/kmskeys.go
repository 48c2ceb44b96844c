// Package kmskeys keeps private keys in KMS, which they never leave.
package kmskeys

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/aws-sdk-go-v2/service/kms/types"

	"github.com/parleymq/parley/pkg/internal/ports/clock"
	"github.com/parleymq/parley/pkg/internal/ports/keys"
	"github.com/parleymq/parley/pkg/internal/ports/store"
)

// Tag is put on the keys that a Store makes, with its prefix as the value.
const Tag = "parley-keys"

const callTimeout = 10 * time.Second

// Store implements keys.Store. The key called N has the alias alias/PREFIX/N.
//
// An instance starts with signing-1, wrapping-1 and, as a master, authority. If those exist, using them takes
// kms:GetPublicKey, kms:Sign and kms:Decrypt. Making a key, as a rotation does, also takes kms:CreateKey,
// kms:TagResource, kms:CreateAlias and kms:ScheduleKeyDeletion.
type Store struct {
	client  *kms.Client
	prefix  string
	records store.Store
	clock   clock.Clock
}

// New makes no call. The keys that it makes are recorded in the instance's store.
func New(config aws.Config, prefix string, records store.Store) *Store {
	return &Store{kms.NewFromConfig(config), prefix, records, clock.System{}}
}

func (s *Store) alias(name string) *string { return aws.String("alias/" + s.prefix + "/" + name) }

func specOf(use keys.Use) (types.KeySpec, types.KeyUsageType) {
	if use == keys.Signing {
		return types.KeySpecEccNistP256, types.KeyUsageTypeSignVerify
	}
	return types.KeySpecRsa3072, types.KeyUsageTypeEncryptDecrypt
}

// Open implements keys.Store.
func (s *Store) Open(ctx context.Context, name string, use keys.Use) (crypto.PublicKey, error) {
	input := &kms.GetPublicKeyInput{KeyId: s.alias(name)}
	output, err := s.client.GetPublicKey(ctx, input)
	if hasCode(err, "NotFoundException") {
		if output, err = s.create(ctx, name, use); err != nil {
			return nil, fmt.Errorf("make KMS key %s: %w", *input.KeyId, err)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("KMS key %s: %w", *input.KeyId, err)
	}
	if spec, usage := specOf(use); output.KeyUsage != usage || output.KeySpec != "" && output.KeySpec != spec {
		return nil, fmt.Errorf("KMS key %s has another use; it must be %s for %s", *input.KeyId, spec, usage)
	}
	return x509.ParsePKIXPublicKey(output.PublicKey)
}

// Sign implements keys.Store.
func (s *Store) Sign(ctx context.Context, name string, digest []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	output, err := s.client.Sign(ctx, &kms.SignInput{
		KeyId: s.alias(name), Message: digest, MessageType: types.MessageTypeDigest,
		SigningAlgorithm: types.SigningAlgorithmSpecEcdsaSha256,
	})
	if err != nil {
		return nil, fmt.Errorf("KMS key %s: %w", *s.alias(name), err)
	}
	return output.Signature, nil
}

// Unwrap implements keys.Store.
func (s *Store) Unwrap(ctx context.Context, name string, wrapped []byte) ([]byte, error) {
	const wrappedBytes = 3072 / 8
	if len(wrapped) != wrappedBytes {
		return nil, keys.ErrNotForKey
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	output, err := s.client.Decrypt(ctx, &kms.DecryptInput{
		KeyId: s.alias(name), CiphertextBlob: wrapped, EncryptionAlgorithm: types.EncryptionAlgorithmSpecRsaesOaepSha256,
	})
	if _, invalid := errors.AsType[*types.InvalidCiphertextException](err); invalid {
		return nil, keys.ErrNotForKey
	} else if err != nil {
		return nil, fmt.Errorf("KMS key %s: %w", *s.alias(name), err)
	}
	return output.Plaintext, nil
}
