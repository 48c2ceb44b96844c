package servertest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/parleymq/parley/internal/check"
)

// PeakMegabytes is the most resident memory that a running process has had.
func PeakMegabytes(b *testing.B, pid int) (megabytes float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		b.Skip("it reads a process's memory from /proc")
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	Must(fmt.Sscan(rest, &megabytes))(b)
	return megabytes / 1024
}
