package pebblestore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/parleymq/parley/pkg/internal/ports/store"
)

// The key spaces, by first byte. An index's is indexSpace plus its number.
const (
	formatSpace = 'f'
	itemSpace   = 'i'
	expirySpace = 'x'
	indexSpace  = '0'
	// shrinkageSpace has one number, a hint that a build may ignore.
	shrinkageSpace = 's'
)

const format = 1

var errDamaged = errors.New("a stored item is damaged")

// encodeKey leads with the partition's length, so that no partition's keys run into another's.
func encodeKey(space byte, key store.Key) []byte {
	encoded := append(make([]byte, 0, 3+len(key.Partition)+len(key.Sort)), space)
	encoded = binary.BigEndian.AppendUint16(encoded, uint16(len(key.Partition)))
	return append(append(encoded, key.Partition...), key.Sort...)
}

func decodeKey(encoded []byte) store.Key {
	end := 3 + int(binary.BigEndian.Uint16(encoded[1:]))
	return store.Key{Partition: string(encoded[3:end]), Sort: string(encoded[end:])}
}

// bounds relies on 0xFF, which no UTF-8 text holds.
func bounds(space byte, within store.Range) (lower, upper []byte) {
	lower = encodeKey(space, store.Key{Partition: within.Partition, Sort: within.From})
	upper = encodeKey(space, store.Key{Partition: within.Partition, Sort: within.To})
	if within.To == "" {
		upper = append(upper, 0xFF)
	}
	return lower, upper
}

func expiryKey(expiresUnix int64, item []byte) []byte {
	return append(binary.BigEndian.AppendUint64([]byte{expirySpace}, uint64(expiresUnix)), item...)
}

// encodeItem writes the version, the expiry, each index key's two parts behind their lengths, and then the data.
func encodeItem(item store.Item) []byte {
	encoded := binary.BigEndian.AppendUint64(make([]byte, 0, item.Size()), uint64(item.Version))
	encoded = binary.BigEndian.AppendUint64(encoded, uint64(item.ExpiresUnix))
	for _, key := range item.Indexed {
		for _, part := range [...]string{key.Partition, key.Sort} {
			encoded = append(binary.BigEndian.AppendUint16(encoded, uint16(len(part))), part...)
		}
	}
	return append(encoded, item.Data...)
}

// decodeItem copies what it keeps, since Pebble reuses its buffers.
func decodeItem(key store.Key, encoded []byte) (store.Item, error) {
	if len(encoded) < 16 {
		return store.Item{}, fmt.Errorf("%w: %q", errDamaged, key)
	}
	item := store.Item{
		Key: key, Version: store.Version(binary.BigEndian.Uint64(encoded)), ExpiresUnix: int64(binary.BigEndian.Uint64(encoded[8:])),
	}
	rest := encoded[16:]
	for index := range item.Indexed {
		for _, part := range [...]*string{&item.Indexed[index].Partition, &item.Indexed[index].Sort} {
			if len(rest) < 2 || len(rest) < 2+int(binary.BigEndian.Uint16(rest)) {
				return store.Item{}, fmt.Errorf("%w: %q", errDamaged, key)
			}
			end := 2 + int(binary.BigEndian.Uint16(rest))
			*part, rest = string(rest[2:end]), rest[end:]
		}
	}
	item.Data = bytes.Clone(rest)
	return item, nil
}
