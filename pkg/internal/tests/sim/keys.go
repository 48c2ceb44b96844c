package sim

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"sync"

	"github.com/parleymq/parley/pkg/internal/ports/keys"
)

// All seeds draw their keys from one series, in which the nth is always the same.
var signingKeys, wrappingKeys sync.Map

func nthKey[Key any](made *sync.Map, n int, derive func(int) Key) Key {
	key, ok := made.Load(n)
	if !ok {
		key, _ = made.LoadOrStore(n, derive(n))
	}
	return key.(Key)
}

// faultyKeys is an instance's keys as one process sees them.
type faultyKeys struct{ *process }

func (k faultyKeys) Open(_ context.Context, name string, use keys.Use) (crypto.PublicKey, error) {
	if err := k.before(); err != nil {
		return nil, err
	}
	in := k.instance
	if in.keys[name] == 0 {
		in.world.keysMade++
		in.keys[name] = in.world.keysMade
	}
	if use == keys.Signing {
		return nthKey(&signingKeys, in.keys[name], deriveSigningKey).Public(), nil
	}
	return &nthKey(&wrappingKeys, in.keys[name], deriveWrappingKey).PublicKey, nil
}

func (k faultyKeys) numberOf(name string) (int, error) {
	if err := k.before(); err != nil {
		return 0, err
	}
	if k.instance.keys[name] == 0 {
		return 0, fmt.Errorf("there is no key %s", name)
	}
	return k.instance.keys[name], nil
}

func (k faultyKeys) Sign(_ context.Context, name string, digest []byte) ([]byte, error) {
	number, err := k.numberOf(name)
	if err != nil {
		return nil, err
	}
	return nthKey(&signingKeys, number, deriveSigningKey).Sign(nil, digest, crypto.SHA256)
}

func (k faultyKeys) Unwrap(_ context.Context, name string, wrapped []byte) ([]byte, error) {
	number, err := k.numberOf(name)
	if err != nil {
		return nil, err
	}
	return nthKey(&wrappingKeys, number, deriveWrappingKey).unwrap(wrapped)
}

func deriveSigningKey(n int) *ecdsa.PrivateKey {
	scalar := sha256.Sum256([]byte(strconv.Itoa(n)))
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar[:])
	if err != nil {
		panic(err)
	}
	return key
}

// wrappingKey is RSA-3072 with 48 small primes. It keeps no secret, but the engine cannot tell, and its private operation is
// many times quicker than that of a sound key, which would take most of an encrypted seed's time.
type wrappingKey struct {
	rsa.PublicKey
	// A result is the sum, over the primes, of its residue times the coefficient.
	primes, exponents, coefficients []*big.Int
}

func deriveWrappingKey(n int) *wrappingKey {
	key := &wrappingKey{PublicKey: rsa.PublicKey{N: big.NewInt(1), E: 65537}}
	for candidate := math.MaxUint64 - uint64(n)<<32; len(key.primes) < 48; candidate -= 2 {
		prime := new(big.Int).SetUint64(candidate)
		exponent := new(big.Int).ModInverse(big.NewInt(65537), new(big.Int).SetUint64(candidate-1))
		if exponent != nil && prime.ProbablyPrime(0) {
			key.primes, key.exponents = append(key.primes, prime), append(key.exponents, exponent)
			key.N.Mul(key.N, prime)
		}
	}
	for _, prime := range key.primes {
		others := new(big.Int).Div(key.N, prime)
		key.coefficients = append(key.coefficients, others.Mul(others, new(big.Int).ModInverse(others, prime)))
	}
	return key
}

// unwrap is OAEP decryption with SHA-256 (RFC 8017, 7.1.2).
func (k *wrappingKey) unwrap(wrapped []byte) ([]byte, error) {
	cipher, plain, part := new(big.Int).SetBytes(wrapped), new(big.Int), new(big.Int)
	for i, prime := range k.primes {
		part.Exp(part.Mod(cipher, prime), k.exponents[i], prime)
		plain.Add(plain, part.Mul(part, k.coefficients[i]))
	}
	encoded := plain.Mod(plain, k.N).FillBytes(make([]byte, k.Size()))
	seed, block := encoded[1:1+sha256.Size], encoded[1+sha256.Size:]
	unmask(seed, block)
	unmask(block, seed)
	label := sha256.Sum256(nil)
	padded, ok := bytes.CutPrefix(block, label[:])
	if !ok {
		return nil, keys.ErrNotForKey
	}
	return bytes.TrimLeft(padded, "\x00")[1:], nil
}

func unmask(masked, seed []byte) {
	for counter := uint32(0); len(masked) > 0; counter++ {
		mask := sha256.Sum256(binary.BigEndian.AppendUint32(slices.Clip(seed), counter))
		masked = masked[subtle.XORBytes(masked, masked, mask[:]):]
	}
}
