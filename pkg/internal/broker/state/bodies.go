package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"unicode/utf8"

	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/errnum"
	"github.com/parleymq/parley/pkg/internal/rules/fields"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/internal/rules/wire"
	"github.com/parleymq/parley/pkg/parley"
)

// ToWire turns a caller's message into its stored form, and checks it.
func ToWire(message parley.Message) (wire.Message, error) {
	converted := wire.Message{Type: cmp.Or(message.Type, catalog.Default), Body: message.Body(), Headers: message.Headers}
	switch {
	case fields.CountSet(message.Text != nil, message.JSON != nil, message.Base64 != nil) > 1:
		return converted, refuse.Malformed("give at most one of text, json and base64")
	case message.Form != "" && message.Base64 == nil:
		return converted, refuse.Malformed("form: goes only with base64")
	case message.Text != nil || message.Form == parley.FormText:
		converted.Form = wire.Text
	case message.JSON != nil || message.Form == parley.FormJSON:
		converted.Form = wire.JSON
	case message.Form != "" && message.Form != parley.FormBase64:
		return converted, refuse.Malformed("form: %s is not one of text, json, base64", refuse.Quote(string(message.Form)))
	case message.Base64 != nil:
		converted.Form = wire.Binary
	}
	return converted, CheckMessage(converted)
}

// CheckMessage holds a message to the limits and to its own form, wherever it comes from.
func CheckMessage(message wire.Message) error {
	headerBytes := 0
	for name, value := range message.Headers {
		// The separators count, so that many empty headers are bounded too.
		headerBytes += len(name) + len(value) + 4
		if !utf8.ValidString(name) || !utf8.ValidString(value) {
			return refuse.Malformed("headers: must be valid UTF-8")
		}
	}
	switch body := message.Body; {
	case len(body) > limits.BodyBytes:
		return refuse.Numbered(parley.ErrTooLarge, errnum.MessageTooLarge, "the body has %d bytes and the limit is %d (4 MiB)",
			len(body), limits.BodyBytes)
	case headerBytes > limits.HeaderBytes:
		return refuse.With(parley.ErrTooLarge, "headers: have %d bytes and the limit is %d", headerBytes, limits.HeaderBytes)
	case message.Form == wire.Text && !utf8.Valid(body):
		return refuse.Malformed("text: is not valid UTF-8; send it as base64")
	case message.Form == wire.JSON:
		return CheckJSON("json", body)
	}
	return nil
}

// CheckJSON refuses text that is not JSON, or is nested too deeply.
func CheckJSON(field string, text []byte) error {
	if err := strictjson.CheckNesting(text); err != nil {
		return refuse.With(parley.ErrTooLarge, "%s: %v", field, err)
	}
	if !utf8.Valid(text) || !json.Valid(text) {
		return refuse.Malformed("%s: is not valid JSON", field)
	}
	return nil
}

// FromWire turns a stored message into the form that it was sent in.
func FromWire(message wire.Message) parley.Message {
	converted := parley.Message{Type: message.Type, Headers: message.Headers}
	switch body := message.Body; message.Form {
	case wire.NoBody:
	case wire.Text:
		converted.Text = new(string(body))
	case wire.JSON:
		converted.JSON = body
		// Space around a JSON value does not survive as part of a larger document.
		if len(bytes.TrimSpace(body)) != len(body) {
			converted = asBase64(converted)
		}
	default:
		if converted.Base64 = body; body == nil {
			converted.Base64 = []byte{}
		}
	}
	return converted
}

func asBase64(message parley.Message) parley.Message {
	switch {
	case message.Text != nil:
		message.Form = parley.FormText
	case message.JSON != nil:
		message.Form = parley.FormJSON
	}
	message.Base64, message.Text, message.JSON = message.Body(), nil, nil
	return message
}
