package rig

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// untilInputEnds runs its arguments, and kills them when standard input closes, as it does however this process ends.
const untilInputEnds = `exec 3<&0; (read -r _ <&3; kill -9 $$ 2>/dev/null) & exec "$@"`

// notingPID runs a function's binary. The emulator puts it in a process group of its own, and does not say which.
const notingPID = `echo $$ >"$0"; exec "$1"`

// environment is one Runtime Interface Emulator with its bootstrap process.
type environment struct {
	function *function
	// accessKey tells the proxy whose call it sees.
	accessKey string
	address   string
	pidFile   string
	lifeline  io.Closer
	exited    chan struct{}
	killed    atomic.Bool
}

func (f *function) startEnvironment() (e *environment, err error) {
	// Another process can take a free port before the emulator does.
	for range 3 {
		e = &environment{function: f, accessKey: rand.Text(), exited: make(chan struct{})}
		if err = e.start(); err == nil {
			return e, nil
		}
	}
	return nil, fmt.Errorf("start %s: %w", f.id, err)
}

func (e *environment) start() error {
	f, cloud := e.function, e.function.stack.cloud
	addresses, err := FreeAddresses(2)
	if err != nil {
		return err
	}
	e.address, e.pidFile = addresses[0], filepath.Join(cloud.directory, e.accessKey+".pid")
	command := exec.Command("/bin/sh", "-c", untilInputEnds, "sh",
		cloud.runtime, "--log-level", "error", "--runtime-interface-emulator-address", e.address, "--runtime-api-address", addresses[1],
		"/bin/sh", "-c", notingPID, e.pidFile, filepath.Join(cloud.directory, f.id, f.Handler))
	command.Dir, command.Stdout, command.Stderr = cloud.directory, cloud.log, cloud.log
	command.Env = []string{
		"AWS_ENDPOINT_URL=" + cloud.proxy.URL, "AWS_REGION=" + f.stack.Region, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=" + e.accessKey, "AWS_SECRET_ACCESS_KEY=test", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_LAMBDA_FUNCTION_NAME=" + f.FunctionName, "AWS_LAMBDA_FUNCTION_TIMEOUT=" + strconv.Itoa(f.Timeout),
	}
	for name, value := range f.Environment.Variables {
		command.Env = append(command.Env, name+"="+value)
	}
	if e.lifeline, err = command.StdinPipe(); err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	go func() {
		_ = command.Wait() // it ends by being killed
		close(e.exited)
	}()
	cloud.mutex.Lock()
	cloud.environments[e.accessKey] = e
	cloud.mutex.Unlock()
	return errors.Join(e.awaitPort(addresses[1]), e.awaitPort(e.address))
}

// FreeAddresses are loopback addresses on which nothing listened a moment ago.
func FreeAddresses(count int) ([]string, error) {
	var addresses []string
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses, nil
}

func (e *environment) awaitPort(address string) error {
	for {
		select {
		case <-e.exited:
			return errors.New("the Runtime Interface Emulator exited")
		case <-time.After(5 * time.Millisecond):
		}
		if connection, err := net.Dial("tcp", address); err == nil {
			return connection.Close()
		}
	}
}

// kill gives the function no chance to clean up.
func (e *environment) kill() {
	if e.killed.Swap(true) {
		return
	}
	text, _ := os.ReadFile(e.pidFile) // absent before the first invocation
	if pid, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && pid > 1 {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have exited
	}
	e.lifeline.Close()
	<-e.exited
}
