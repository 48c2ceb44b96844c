package routing

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync"
)

// The addresses that are not URLs.
const (
	Local     = "LOCAL"
	Transport = "TRANSPORT"
)

// A queue's path is all that marks it, since emulators and VPC endpoints have hosts of their own.
var (
	queueURL      = regexp.MustCompile(`^https?://[^/?#]+/(?:queue/[a-z0-9-]+/)?\d{12}/[\w-]+\.fifo$`)
	addressInName = regexp.MustCompile(`^(https?://[^/?#]+(?:/\d{12}/[\w-]+\.fifo)?)/.`)
	standardQueue = regexp.MustCompile(`^https://sqs[.-][^/]*amazonaws\.com(\.cn)?/`)
)

// IsQueueURL reports whether the address is that of an SQS FIFO queue.
func IsQueueURL(address string) bool {
	return strings.HasSuffix(address, ".fifo") && queueURL.MatchString(address)
}

// CheckURL says what is wrong with the address of an instance.
func CheckURL(address string) error {
	parsed, err := url.Parse(address)
	switch {
	case err == nil && strings.EqualFold(parsed.Scheme, "tcp"):
		return errors.New("TCP addresses are not supported; use the far instance's http(s) URL or SQS FIFO queue URL")
	case err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "":
		return fmt.Errorf("%q is not an http(s) URL or an SQS FIFO queue URL", address)
	case parsed.User != nil || strings.ContainsAny(address, "?#"):
		return errors.New("an address has no credentials, query or fragment")
	case standardQueue.MatchString(address) && !IsQueueURL(address):
		return errors.New("an SQS address must be the URL of a FIFO queue, ending in .fifo")
	case len(address) > 512:
		return errors.New("an address holds at most 512 bytes")
	}
	return nil
}

// addressAtStart reads a return address from a service name such as http://child:4022/audit/Source.
func addressAtStart(service string) string {
	if match := addressInName.FindStringSubmatch(service); match != nil {
		return match[1]
	}
	return ""
}

// allows matches an address against a pattern in which * stands for a run of letters, digits, dots,
// hyphens and underscores. It cannot cross from the host into the port or the path.
func allows(pattern, address string) bool {
	expression, ok := compiledPatterns.Load(pattern)
	if !ok {
		quoted := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSuffix(pattern, "/")), `\*`, `[\w.-]*`)
		compiled, err := regexp.Compile("^" + quoted + "/?$")
		if err != nil {
			return false
		}
		expression, _ = compiledPatterns.LoadOrStore(pattern, compiled)
	}
	return expression.(*regexp.Regexp).MatchString(address)
}

// compiledPatterns saves compiling for each frame. Patterns come only from catalogs, so there are few.
var compiledPatterns sync.Map
