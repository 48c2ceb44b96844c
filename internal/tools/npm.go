package tools

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const (
	dynoxideVersion          = "1.2.1"
	openAPITypeScriptVersion = "7.13.0"
	typeScriptVersion        = "5.9.3"
)

// Node is Node.js, with npm beside it.
var Node = Tool{
	Name: "nodejs", Program: "bin/node",
	OnMachine: func() string {
		if _, err := exec.LookPath("npm"); err != nil {
			return ""
		}
		path, _ := exec.LookPath("node") // empty if there is none
		return path
	},
	Fill: func(directory string) error {
		if err := fromCondaForge(directory, "nodejs"); err != nil {
			return fmt.Errorf("it takes micromamba, or node and npm on the PATH: %w", err)
		}
		return nil
	},
}

// OpenAPITypeScript is a script for Node that generates a client's types. The compiler's script, tsc, is beside it.
var OpenAPITypeScript = Tool{
	Name: "openapi-typescript-" + openAPITypeScriptVersion, Program: "node_modules/.bin/openapi-typescript",
	Fill: func(directory string) error {
		return fromNPM(directory, "openapi-typescript@"+openAPITypeScriptVersion, "typescript@"+typeScriptVersion)
	},
}

var dynoxidePackage = "@dynoxide/" + runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)

// Dynoxide is a second emulator of DynamoDB.
var Dynoxide = Tool{
	Name: "dynoxide-" + dynoxideVersion, Program: "node_modules/" + dynoxidePackage + "/dynoxide",
	Fill: func(directory string) error { return fromNPM(directory, dynoxidePackage+"@"+dynoxideVersion) },
}

func fromNPM(directory string, packages ...string) error {
	if err := Node.Install(); err != nil {
		return err
	}
	node, err := Node.Path()
	if err != nil {
		return err
	}
	// The shell looks for npm on the PATH that it is given.
	install := []string{"-c", `exec npm "$@"`, "sh", "install", "--loglevel", "error", "--no-save", "--ignore-scripts", "--prefix", directory}
	command := exec.Command("sh", append(install, packages...)...)
	command.Env = append(os.Environ(), "PATH="+filepath.Dir(node)+string(os.PathListSeparator)+os.Getenv("PATH"))
	return run(command)
}
