package api

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/parleymq/parley/pkg/internal/files/textfile"
	"github.com/parleymq/parley/pkg/internal/kit/strictjson"
	"github.com/parleymq/parley/pkg/internal/rules/catalog"
	"github.com/parleymq/parley/pkg/internal/rules/limits"
	"github.com/parleymq/parley/pkg/internal/rules/refuse"
	"github.com/parleymq/parley/pkg/parley"
)

func tooLarge(limit int) error {
	return refuse.With(parley.ErrTooLarge, "the request is over the limit of %d bytes, in which a quote or a backslash counts twice; "+
		"send fewer messages, or a large body as base64", limit)
}

func readBody(r *http.Request, limit int) ([]byte, error) {
	if r.ContentLength > int64(limit) {
		return nil, tooLarge(limit)
	}
	var body []byte
	var err error
	if admitted, ok := r.Body.(*admittedBody); ok {
		body = admitted.take()
	} else if body, err = io.ReadAll(io.LimitReader(r.Body, int64(limit)+1)); err != nil {
		return nil, unreadable(err)
	}
	if len(body) > limit {
		return nil, tooLarge(limit)
	}
	return body, nil
}

func unreadable(cause error) error {
	return refuse.Malformed("the request's body could not be read: %v", cause)
}

// DecodeBody reads a request's JSON, strictly and within the limit.
func DecodeBody(r *http.Request, target any) error {
	body, err := readBody(r, limits.RequestBytes)
	if err != nil {
		return err
	}
	return DecodeJSON(body, target)
}

// DecodeJSON is DecodeBody for JSON that came another way, such as a handler's answer.
func DecodeJSON(body []byte, target any) error {
	if len(body) > limits.RequestBytes/3 && limits.EscapedSize(body) > limits.RequestBytes {
		return tooLarge(limits.RequestBytes)
	}
	body, err := textfile.Decode(body)
	if err != nil {
		return refuse.Malformed("%v", err)
	}
	if trimmed := bytes.TrimSpace(body); len(trimmed) == 0 || string(trimmed) == "null" {
		return refuse.Malformed("the body must be a JSON object")
	}
	most := strictjson.Counts{Elements: limits.RequestElements, Members: limits.RequestMembers}
	if _, isCatalog := target.(*catalog.Document); isCatalog {
		most = strictjson.Counts{Elements: limits.CatalogValues, Members: limits.CatalogValues}
	}
	mistake, bad := errors.AsType[*strictjson.Error](strictjson.DecodeAtMost(body, target, most))
	switch {
	case !bad:
		return nil
	case mistake.TooLarge:
		return refuse.With(parley.ErrTooLarge, "%v", mistake)
	case mistake.Path == "":
		return refuse.Malformed("the body: %v", mistake)
	}
	return refuse.Malformed("%v", mistake)
}

// DecodeQuery fills a struct of strings, lists, numbers and booleans by their JSON names. It takes only the allowed parameters.
func DecodeQuery(r *http.Request, target any, allowed ...string) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return refuse.Malformed("the query string: %v", err)
	}
	for name := range query {
		switch {
		case len(allowed) == 0:
			return refuse.Malformed("%s takes no query parameters", r.URL.Path)
		case !slices.Contains(allowed, name):
			return refuse.Malformed("%s: unknown parameter; the parameters here are %s", refuse.Quote(name), strings.Join(allowed, ", "))
		}
	}
	for field, value := range reflect.ValueOf(target).Elem().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch values := query[name]; {
		case value.Type() == reflect.TypeFor[[]string]():
			value.Set(reflect.ValueOf(values))
		case len(values) > 1:
			return refuse.Malformed("%s: is given twice", name)
		case len(values) == 1:
			if err := setField(value, query.Get(name)); err != nil {
				return refuse.Malformed("%s: %v", name, err)
			}
		}
	}
	return nil
}

func setField(field reflect.Value, text string) error {
	switch field.Kind() {
	case reflect.Bool:
		flag, err := strconv.ParseBool(text)
		if err != nil {
			return errors.New("must be true or false")
		}
		field.SetBool(flag)
	case reflect.Int, reflect.Int64:
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return errors.New("must be a whole number")
		}
		field.SetInt(number)
	default:
		field.SetString(text)
	}
	return nil
}
