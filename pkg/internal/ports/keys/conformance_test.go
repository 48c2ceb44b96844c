package keys_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/emulator"
	"github.com/parleymq/parley/pkg/internal/ports/keys"
	"github.com/parleymq/parley/pkg/internal/ports/keys/filekeys"
	"github.com/parleymq/parley/pkg/internal/ports/keys/kmskeys"
	"github.com/parleymq/parley/pkg/internal/ports/keys/memkeys"
	"github.com/parleymq/parley/pkg/internal/ports/store/memory"
)

// onEveryAdapter gives a test a way to open the same, at first empty, store as another process would.
func onEveryAdapter(t *testing.T, test func(t *testing.T, open func() keys.Store)) {
	t.Parallel()
	t.Run("memory", func(t *testing.T) {
		store := memkeys.New()
		test(t, func() keys.Store { return store })
	})
	t.Run("files", func(t *testing.T) {
		directory := filepath.Join(t.TempDir(), "keys")
		test(t, func() keys.Store { return filekeys.New(directory) })
	})
	t.Run("kms", func(t *testing.T) {
		config, prefix, records := emulator.SharedKMS(t).Config("eu-west-1"), "parley/"+rand.Text(), memory.New()
		test(t, func() keys.Store { return kmskeys.New(config, prefix, records) })
	})
}

func TestASigningKeySignsDigests(t *testing.T) {
	onEveryAdapter(t, func(t *testing.T, open func() keys.Store) {
		public := Must(open().Open(t.Context(), "signing-1", keys.Signing))(t).(*ecdsa.PublicKey)
		other := Must(open().Open(t.Context(), "signing-2", keys.Signing))(t).(*ecdsa.PublicKey)
		digest := sha256.Sum256([]byte("offer"))
		signature := Must(open().Sign(t.Context(), "signing-1", digest[:]))(t)
		Equal(t, public.Curve, elliptic.P256())
		Equal(t, ecdsa.VerifyASN1(public, digest[:], signature), true)
		Equal(t, ecdsa.VerifyASN1(other, digest[:], signature), false)
		Contains(t, ErrorOf(open().Open(t.Context(), "signing-1", keys.Wrapping)).Error(), "signing-1", "another use")
	})
}

func TestAWrappingKeyUnwrapsOnlyWhatWasWrappedForIt(t *testing.T) {
	onEveryAdapter(t, func(t *testing.T, open func() keys.Store) {
		public := Must(open().Open(t.Context(), "wrapping-1", keys.Wrapping))(t).(*rsa.PublicKey)
		Equal(t, public.N.BitLen(), 3072)
		wrapped := Must(rsa.EncryptOAEP(sha256.New(), rand.Reader, public, []byte("secret"), nil))(t)
		Equal(t, string(Must(open().Unwrap(t.Context(), "wrapping-1", wrapped))(t)), "secret")
		wrapped[100] ^= 1
		for _, bad := range [][]byte{wrapped, wrapped[:10], nil} {
			Equal(t, ErrorOf(open().Unwrap(t.Context(), "wrapping-1", bad)), keys.ErrNotForKey)
		}
	})
}

func TestAMissingKeyIsAFailureAndNotBadInput(t *testing.T) {
	onEveryAdapter(t, func(t *testing.T, open func() keys.Store) {
		Contains(t, ErrorOf(open().Sign(t.Context(), "signing-9", make([]byte, 32))).Error(), "signing-9")
		err := ErrorOf(open().Unwrap(t.Context(), "wrapping-9", make([]byte, 384)))
		Contains(t, err.Error(), "wrapping-9")
		Equal(t, errors.Is(err, keys.ErrNotForKey), false)
	})
}

func TestRivalsGetTheSameKey(t *testing.T) {
	onEveryAdapter(t, func(t *testing.T, open func() keys.Store) {
		publics, failures := make([]crypto.PublicKey, 8), make([]error, 8)
		var rivals sync.WaitGroup
		for i := range publics {
			rivals.Go(func() { publics[i], failures[i] = open().Open(t.Context(), "authority", keys.Signing) })
		}
		rivals.Wait()
		Check(t, errors.Join(failures...))
		digest := sha256.Sum256(nil)
		signature := Must(open().Sign(t.Context(), "authority", digest[:]))(t)
		for _, public := range publics {
			Equal(t, ecdsa.VerifyASN1(public.(*ecdsa.PublicKey), digest[:], signature), true)
		}
	})
}

func TestKeyFilesAreTheOwnersAloneAndNeverReplaced(t *testing.T) {
	directory := filepath.Join(t.TempDir(), "keys")
	store, path := filekeys.New(directory), filepath.Join(directory, "signing-1.key")
	Must(store.Open(t.Context(), "signing-1", keys.Signing))(t)
	Equal(t, Must(os.Stat(path))(t).Mode().Perm(), 0o600)
	Equal(t, Must(os.Stat(directory))(t).Mode().Perm(), 0o700)
	Equal(t, len(Must(os.ReadDir(directory))(t)), 1)

	Check(t, os.Chmod(path, 0o644))
	Contains(t, ErrorOf(store.Sign(t.Context(), "signing-1", make([]byte, 32))).Error(), "0644", "chmod 600")

	Check(t, os.Chmod(path, 0o600))
	Check(t, os.WriteFile(path, []byte("cut"), 0o600))
	Contains(t, ErrorOf(store.Open(t.Context(), "signing-1", keys.Signing)).Error(), "not a private key")
	Equal(t, string(Must(os.ReadFile(path))(t)), "cut")
}
