package parley

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"reflect"
	"strings"
)

// Dialogs lists this instance's sides of dialogs.
func (c *Client) Dialogs(ctx context.Context, filter Filter) (Page[Dialog], error) {
	return get[Page[Dialog]](ctx, c, "/v1/dialogs", filter)
}

// Groups lists conversation groups.
func (c *Client) Groups(ctx context.Context, filter Filter) (Page[Group], error) {
	return get[Page[Group]](ctx, c, "/v1/groups", filter)
}

// Queues sums up each queue.
func (c *Client) Queues(ctx context.Context, filter Filter) (Page[Queue], error) {
	return get[Page[Queue]](ctx, c, "/v1/queues", filter)
}

// Messages shows the messages of a queue or a dialog without taking them.
func (c *Client) Messages(ctx context.Context, filter Filter) (Page[Received], error) {
	return get[Page[Received]](ctx, c, "/v1/messages", filter)
}

// Transmission lists what waits to be acknowledged by another instance, and why.
func (c *Client) Transmission(ctx context.Context, filter Filter) (Page[Transmission], error) {
	return get[Page[Transmission]](ctx, c, "/v1/transmission", filter)
}

// Items reads an application table.
func (c *Client) Items(ctx context.Context, filter Filter) (Page[json.RawMessage], error) {
	return get[Page[json.RawMessage]](ctx, c, "/v1/items", filter)
}

// Events lists what the instance has recorded in the last 30 days, oldest first.
func (c *Client) Events(ctx context.Context, filter Filter) (Page[Event], error) {
	return get[Page[Event]](ctx, c, "/v1/events", filter)
}

// All follows a listing, such as client.Dialogs, through all its pages. It stops after an error.
func All[T any](ctx context.Context, listing func(context.Context, Filter) (Page[T], error), filter Filter) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for filter := filter; ; {
			page, err := listing(ctx, filter)
			if err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
			if filter.Page = page.NextPage; filter.Page == "" {
				return
			}
		}
	}
}

func get[Answer any](ctx context.Context, c *Client, path string, query any) (Answer, error) {
	return do[Answer](ctx, c, httpCall{method: http.MethodGet, target: path + queryOf(query)})
}

// queryOf writes the fields of a struct that are set, under their JSON names.
func queryOf(fields any) string {
	query := url.Values{}
	for field, value := range reflect.ValueOf(fields).Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !value.IsZero() {
			query.Set(name, fmt.Sprint(value.Interface()))
		}
	}
	return encodeQuery(query)
}

func encodeQuery(query url.Values) string {
	if len(query) == 0 {
		return ""
	}
	// SigV4 and API Gateway agree only on %20 for a space.
	return "?" + strings.ReplaceAll(query.Encode(), "+", "%20")
}
