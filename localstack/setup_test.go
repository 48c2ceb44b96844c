package localstack

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"

	. "github.com/parleymq/parley/internal/check"
	"github.com/parleymq/parley/internal/emulator"
	"github.com/parleymq/parley/localstack/internal/rig"
	"github.com/parleymq/parley/pkg/parley"
	"github.com/parleymq/parley/pkg/parleyaws"
)

const everyMinute, nightly = "rate(1 minute)", "cron(0 3 * * ? *)"

const ownRegion = "ap-southeast-2"

// instance is a stack as a client sees it. Its Stack is nil outside the rig.
type instance struct {
	*parley.Client
	*rig.Stack
	stack, url, address string
	config              aws.Config
	// located are the flags by which the parley command finds it.
	located []string
}

// regions are two instances. In the rig, east has an HTTP API and west a REST API.
type regions struct {
	east, west *instance
	cloud      *rig.Cloud
}

var (
	world      regions
	startWorld = sync.OnceValue(func() error { return world.start(context.Background()) })
)

func TestMain(m *testing.M) {
	status := m.Run()
	if world.cloud != nil {
		if status != 0 {
			printComplaints(world.cloud)
		}
		if err := world.cloud.Stop(); err != nil {
			fmt.Println(err)
			status = 1
		}
	}
	os.Exit(status)
}

func printComplaints(cloud *rig.Cloud) {
	log, _ := cloud.Log()
	var complaints []string
	for line := range strings.Lines(string(log)) {
		if !strings.Contains(line, " RequestId: ") && !strings.Contains(line, `"level":"INFO"`) && !strings.Contains(line, `"_aws"`) {
			complaints = append(complaints, line[:min(len(line)-1, 500)])
		}
	}
	fmt.Printf("The functions' last complaints:\n%s\n", strings.Join(complaints[max(0, len(complaints)-40):], "\n"))
}

func (r *regions) start(ctx context.Context) (err error) {
	if stacks := os.Getenv("PARLEY_STACKS"); stacks != "" {
		first, second, _ := strings.Cut(stacks, ",")
		if r.east, err = connectTo(ctx, first); err == nil {
			r.west, err = connectTo(ctx, second)
		}
		return err
	}
	if r.cloud, err = rig.Start(); err != nil {
		return err
	}
	// One stack has each kind of recovery.
	if r.east, err = r.deploy(ctx, "east", "us-east-1", map[string]string{"EndAuditDialogs": nightly, "Recovery": "quick"}); err == nil {
		r.west, err = r.deploy(ctx, "west", "eu-west-1", map[string]string{"ApiType": "REST"})
	}
	return err
}

// deploy makes the tests' own role an admin, and lets the stack use the tables named parley-* and the functions named handler-*.
func (r *regions) deploy(ctx context.Context, name, region string, overrides map[string]string) (*instance, error) {
	parameters := map[string]string{
		"AdminPrincipals": rig.PrincipalOf("test"),
		"TableArns":       fmt.Sprintf("arn:aws:dynamodb:%s:%s:table/parley-*", region, emulator.Account),
		"HandlerArns":     fmt.Sprintf("arn:aws:lambda:%s:%s:function:handler-*", region, emulator.Account),
	}
	for name, value := range overrides {
		parameters[name] = value
	}
	stack, err := r.cloud.Deploy(name, region, parameters)
	if err != nil {
		return nil, err
	}
	return connect(ctx, r.cloud.Config(region), name, stack)
}

// ownStack is a stack for one test, which no other test's wake-ups can reach.
func (r regions) ownStack(t *testing.T, parameters map[string]string) *instance {
	t.Helper()
	in := Must(r.deploy(t.Context(), uniqueName("stack"), ownRegion, parameters))(t)
	t.Cleanup(in.Stop)
	return in
}

func connectTo(ctx context.Context, stack string) (*instance, error) {
	name, region, ok := strings.Cut(stack, "@")
	if !ok {
		return nil, errors.New("PARLEY_STACKS must be NAME@REGION,NAME@REGION")
	}
	loaded, err := config.LoadDefaultConfig(ctx, config.WithRegion(region))
	if err != nil {
		return nil, err
	}
	return connect(ctx, loaded, name, nil)
}

func connect(ctx context.Context, config aws.Config, name string, stack *rig.Stack) (*instance, error) {
	in := &instance{Stack: stack, stack: name, config: config, located: []string{"--stack", name}}
	var err error
	if in.url, err = parleyaws.StackURL(ctx, config, name); err != nil {
		return nil, err
	}
	if published, err := url.Parse(in.url); err == nil && config.BaseEndpoint != nil {
		if id, _, ok := strings.Cut(published.Host, ".execute-api."); ok {
			// LocalStack serves an API under a path of its one endpoint.
			in.url = *config.BaseEndpoint + "/_aws/execute-api/" + id + published.Path
			in.located = []string{"--url", in.url}
		}
	}
	if in.Client, err = parleyaws.NewClientFromConfig(config, in.url, parley.WithRetryFor(Patience/4)); err != nil {
		return nil, err
	}
	health, err := in.Health(ctx)
	in.address = health.Address
	return in, errors.Join(err, in.problem())
}

func (in *instance) withoutRetries(t *testing.T) *parley.Client {
	t.Helper()
	return Must(parleyaws.NewClientFromConfig(in.config, in.url, parley.WithRetryFor(0)))(t)
}

func (in *instance) problem() error {
	if in.Stack == nil {
		return nil
	}
	if problems := world.cloud.TakeProblems(); problems != nil {
		return errors.New(strings.Join(problems[:min(len(problems), 10)], "\n"))
	}
	return nil
}

// deployed fails the test if AWS would have refused or cut off something that a function did.
func deployed(t *testing.T) regions {
	t.Helper()
	Check(t, startWorld())
	t.Cleanup(func() { Check(t, world.east.problem()) })
	return world
}

// emulated is deployed for a test that needs the rig.
func emulated(t *testing.T) regions {
	t.Helper()
	if os.Getenv("PARLEY_STACKS") != "" {
		t.Skip("needs the rig")
	}
	return deployed(t)
}

// inject lasts until the test ends, so a test that calls it cannot be parallel.
func (r regions) inject(t *testing.T, choose func(rig.Call) rig.Fault) {
	r.cloud.Inject(choose)
	t.Cleanup(func() { r.cloud.Inject(nil) })
}

type object = map[string]any

func jsonOf(t *testing.T, value any) []byte {
	t.Helper()
	return Must(json.Marshal(value))(t)
}

func (in *instance) apply(t *testing.T, catalog object) {
	t.Helper()
	Must(in.ApplyCatalog(t.Context(), jsonOf(t, catalog), parley.ApplyOptions{}))(t)
}

func uniqueName(kind string) string { return kind + "-" + strings.ToLower(rand.Text()[:8]) }

// party is a service, and a queue of the same name that no other test uses.
type party struct {
	*instance
	name string
}

func (in *instance) newParty(t *testing.T) party {
	t.Helper()
	p := party{in, uniqueName("service")}
	in.apply(t, object{
		"queues":   []object{{"name": p.name, "poison": "off"}},
		"services": []object{{"name": p.name, "queue": p.name, "contracts": []string{"DEFAULT"}, "send": []string{"public"}}},
	})
	return p
}

// farParties are in two regions, with a route each way.
func (r regions) farParties(t *testing.T) (east, west party) {
	t.Helper()
	east, west = r.east.newParty(t), r.west.newParty(t)
	connectParties(t, east, west)
	return east, west
}

func connectParties(t *testing.T, one, other party) {
	t.Helper()
	for from, to := range map[*instance]party{one.instance: other, other.instance: one} {
		from.apply(t, object{
			"routes":    []object{{"name": to.name, "service": to.name, "address": to.address}},
			"transport": object{"allow": []string{"members", "public"}},
		})
	}
}

func texts(bodies ...string) []parley.Message {
	var messages []parley.Message
	for _, body := range bodies {
		messages = append(messages, parley.Text("", body))
	}
	return messages
}

func (p party) begin(t *testing.T, to party, messages ...parley.Message) string {
	t.Helper()
	return Must(p.Begin(t.Context(), parley.BeginRequest{From: p.name, To: to.name, Messages: messages, Encryption: new(false)}))(t).Handle
}

func (p party) send(t *testing.T, handle string, bodies ...string) {
	t.Helper()
	Must(p.Send(t.Context(), parley.SendRequest{Handle: handle, Messages: texts(bodies...)}))(t)
}

func (p party) await(t *testing.T, leaseSeconds float64) (batch parley.Batch) {
	t.Helper()
	Eventually(t, p.name+" gets a message", func() bool {
		batch = Must(p.Receive(t.Context(), parley.ReceiveRequest{Queue: p.name, WaitSeconds: 5, LeaseSeconds: leaseSeconds}))(t)
		return batch.Lease != ""
	})
	return batch
}

func (p party) consume(t *testing.T, count int) []parley.Received {
	t.Helper()
	var messages []parley.Received
	for len(messages) < count {
		batch := p.await(t, Patience.Seconds())
		Must(p.Commit(t.Context(), parley.CommitRequest{Lease: batch.Lease}))(t)
		messages = append(messages, batch.Messages...)
	}
	Equal(t, len(messages), count, "messages")
	return messages
}

func (p party) expect(t *testing.T, bodies ...string) parley.Received {
	t.Helper()
	messages := p.consume(t, len(bodies))
	for i, message := range messages {
		Equal(t, string(message.Body()), bodies[i], "body")
	}
	return messages[0]
}

func all[T any](t *testing.T, listing func(context.Context, parley.Filter) (parley.Page[T], error), filter parley.Filter) []T {
	t.Helper()
	var items []T
	for item, err := range parley.All(t.Context(), listing, filter) {
		items = append(items, Must(item, err)(t))
	}
	return items
}

func (p party) awaitAcknowledgements(t *testing.T) {
	t.Helper()
	Eventually(t, "all is acknowledged", func() bool { return all(t, p.Transmission, parley.Filter{Service: p.name}) == nil })
}

func (in *instance) awaitClosed(t *testing.T, service string) {
	t.Helper()
	Eventually(t, "every dialog of "+service+" is closed", func() bool {
		for _, dialog := range all(t, in.Dialogs, parley.Filter{Service: service}) {
			if dialog.State != parley.StateClosed {
				return false
			}
		}
		return true
	})
}
