package wire

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
)

// maxSequence is far above any real count, and far below where sums would overflow.
const maxSequence = 1 << 60

func (h Header) check() error {
	err := errors.Join(catalog.CheckName(h.FromService, limits.FarNameChars), catalog.CheckName(h.ToService, limits.FarNameChars))
	switch {
	case err != nil:
		return fmt.Errorf("the frame's header is damaged: a service name %w", err)
	case h.Conversation == uuid.Nil || uuid.Validate(h.FromBroker) != nil || h.ToBroker != "" && uuid.Validate(h.ToBroker) != nil:
		return errors.New("the frame's header is damaged: a conversation or broker id is missing or malformed")
	case len(h.ReplyTo) > 512:
		return errors.New("the frame's header is damaged: the return address is too long")
	}
	return nil
}

func (c Content) check() error {
	signal := c.Signal
	if !isSequence(signal.Received) || !isSequence(signal.Acked) || signal.End != nil && !isSequence(signal.End.Sequence) {
		return errors.New("a sequence number is out of range")
	}
	if signal.PartialBytes < 0 || signal.PartialBytes > MaxMessageBytes {
		return errors.New("more of a message is acknowledged than a message can hold")
	}
	if signal.Error != nil && utf8.RuneCountInString(signal.Error.Description) > limits.DescriptionChars {
		return errors.New("an error's description is too long")
	}
	if c.Open != nil {
		if err := catalog.CheckName(c.Open.Contract, limits.NameChars); err != nil {
			return fmt.Errorf("the contract's name %w", err)
		}
		if err := catalog.CheckName(c.Open.Key, limits.FarNameChars); err != nil && c.Open.Key != "" {
			return fmt.Errorf("the key %w", err)
		}
	}
	if c.Data == nil {
		return nil
	}
	return c.Data.check()
}

func (d Data) check() error {
	if !isSequence(d.First) {
		return errors.New("a sequence number is out of range")
	}
	if f := d.Fragment; f != nil && (len(d.Messages) > 0 || len(f.Bytes) == 0 ||
		f.Total > MaxMessageBytes || f.Offset < 0 || f.Offset > f.Total || f.Offset+len(f.Bytes) > f.Total) {
		return errors.New("a fragment lies outside its message")
	}
	return nil
}

func isSequence(n int64) bool { return n >= 0 && n < maxSequence }
