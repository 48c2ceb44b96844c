// Package build names the running program's build.
package build

import (
	"cmp"
	"runtime/debug"
)

// version is set by make release, with the linker's -X.
var version string

// Version is the release's name, or else the tag or commit that the go command recorded.
func Version() string {
	recorded := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	return cmp.Or(version, recorded, "(devel)")
}
