// Package emulator gives tests DynamoDB, its streams, SQS, S3 and CloudFormation on loopback.
// It runs moto, and nothing that it hands out can reach AWS.
package emulator

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/tools"
)

// Account owns everything in the emulator.
const Account = "123456789012"

//go:embed launcher.py
var launcher string

// Emulator is a running moto. It serves one request at a time, and its regions share nothing.
type Emulator struct {
	// URL is the endpoint of every service in every region.
	URL string

	process *exec.Cmd
	// lifeline is the emulator's standard input, which the system closes however this process ends.
	lifeline io.Closer
}

// Start runs an emulator until Stop, or until this process ends.
func Start() (*Emulator, error) {
	python, err := tools.Python.Path()
	if err != nil {
		return nil, err
	}
	process := exec.Command(python, "-I", "-c", launcher)
	process.Env = append(offline(), "MOTO_DISABLE_GLOBAL_CORS=true", "PATH="+os.Getenv("PATH"))
	e := &Emulator{process: process}
	if err := e.launch(); err != nil {
		return nil, fmt.Errorf("moto did not start: %w", err)
	}
	return e, nil
}

// launch starts the process and reads the port that it prints.
func (e *Emulator) launch() (err error) {
	var complaints bytes.Buffer
	e.process.Stderr = &complaints
	if e.lifeline, err = e.process.StdinPipe(); err != nil {
		return err
	}
	output, err := e.process.StdoutPipe()
	if err != nil {
		return err
	}
	if err := e.process.Start(); err != nil {
		return err
	}
	var port int
	if _, err := fmt.Fscanln(output, &port); err != nil {
		return fmt.Errorf("%w\n%s", errors.Join(err, e.Stop()), &complaints)
	}
	e.URL = fmt.Sprintf("http://127.0.0.1:%d", port)
	return nil
}

// Stop ends an emulator that came from Start, and waits for it.
func (e *Emulator) Stop() error { return errors.Join(e.lifeline.Close(), e.process.Wait()) }

var startShared = sync.OnceValues(startChosen)

func startChosen() (*Emulator, error) {
	switch choice := os.Getenv("PARLEY_DYNAMODB"); choice {
	case "", "moto":
		return Start()
	case "dynoxide":
		return startWithDynoxide()
	default:
		return nil, fmt.Errorf("PARLEY_DYNAMODB is %q; it must be moto or dynoxide", choice)
	}
}

// Shared returns the emulator that all tests of this process use. With PARLEY_DYNAMODB=dynoxide, that serves its DynamoDB.
func Shared(t testing.TB) *Emulator {
	t.Helper()
	SkipIfShort(t, "it needs an emulator")
	e, err := startShared()
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// Config is for clients in this process.
func (e *Emulator) Config(region string) aws.Config {
	return aws.Config{Region: region, BaseEndpoint: &e.URL, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}
}

// Environment points another process at the emulator. Put it after any inherited variables.
func (e *Emulator) Environment(region string) []string {
	environment := append(offline(), "AWS_PROFILE=", "AWS_DEFAULT_PROFILE=", "AWS_REGION="+region, "AWS_DEFAULT_REGION="+region, "AWS_ENDPOINT_URL="+e.URL)
	for _, service := range []string{"DYNAMODB", "SQS", "S3", "CLOUDFORMATION"} {
		environment = append(environment, "AWS_ENDPOINT_URL_"+service+"="+e.URL)
	}
	return environment
}

func offline() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_SESSION_TOKEN=", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
	}
}
