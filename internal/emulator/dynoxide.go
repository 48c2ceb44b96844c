package emulator

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/tools"
)

// untilInputEnds runs a program, and kills it when standard input is closed.
const untilInputEnds = `exec 3<&0; (read -r _ <&3; kill -9 $$ 2>/dev/null) & exec "$@"`

// startWithDynoxide runs until this process ends. Dynoxide serves DynamoDB, with one set of tables for all regions, and moto the rest.
func startWithDynoxide() (*Emulator, error) {
	moto, err := Start()
	if err != nil {
		return nil, err
	}
	var dynoxide *Emulator
	// Another process can take a free port before dynoxide does.
	for range 3 {
		if dynoxide, err = startDynoxide(); err == nil {
			break
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("dynoxide did not start: %w", err), moto.Stop())
	}
	front := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			server := moto
			if strings.HasPrefix(r.In.Header.Get("X-Amz-Target"), "DynamoDB") {
				server = dynoxide
			}
			r.SetURL(&url.URL{Scheme: "http", Host: strings.TrimPrefix(server.URL, "http://")})
		},
		Transport: &http.Transport{MaxIdleConnsPerHost: 32, DisableCompression: true},
	})
	return &Emulator{URL: front.URL}, nil
}

func startDynoxide() (*Emulator, error) {
	program, err := tools.Dynoxide.Path()
	if err != nil {
		return nil, err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := free.Addr().(*net.TCPAddr)
	free.Close()
	e := &Emulator{
		URL:     "http://" + address.String(),
		process: exec.Command("/bin/sh", "-c", untilInputEnds, "sh", program, "serve", "--host", "127.0.0.1", "--port", strconv.Itoa(address.Port)),
	}
	if e.lifeline, err = e.process.StdinPipe(); err != nil {
		return nil, err
	}
	if err := e.process.Start(); err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() { exited <- e.process.Wait() }()
	for giveUp := time.After(check.Patience); ; {
		select {
		case err := <-exited:
			return nil, fmt.Errorf("it exited: %w", err)
		case <-giveUp:
			return nil, errors.Join(errors.New("it does not listen"), e.lifeline.Close())
		case <-time.After(50 * time.Millisecond):
			if connection, err := net.Dial("tcp", address.String()); err == nil {
				return e, connection.Close()
			}
		}
	}
}
