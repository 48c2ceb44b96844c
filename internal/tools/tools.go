// Package tools knows the programs that tests run besides Parley: their versions, where they are kept and how to install them.
// Tests only look them up. make tools installs them.
package tools

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Tool is a program with a directory of its own.
type Tool struct {
	// Name includes the version, so that another version gets another directory.
	Name string
	// Program is the executable's path within the directory.
	Program string
	// OnMachine, if set, finds a copy that the machine has already. It returns "" for none.
	OnMachine func() string
	// RefusesRoot marks a tool that root runs as another user, who cannot reach root's home.
	RefusesRoot bool
	// Fill installs the tool into a directory that does not exist yet.
	Fill func(directory string) error
}

// marker is written last, so a directory without it is an installation that was cut short.
const marker = ".installed"

// directory must agree with TOOLS in the Makefile, for the tools that it names.
func (t Tool) directory() (string, error) {
	if tools := os.Getenv("PARLEY_TOOLS"); tools != "" {
		return filepath.Abs(filepath.Join(tools, t.Name))
	}
	if t.RefusesRoot && os.Geteuid() == 0 {
		return filepath.Join("/var/cache/parley", t.Name), nil
	}
	if cache := os.Getenv("XDG_CACHE_HOME"); cache != "" {
		return filepath.Join(cache, "parley", t.Name), nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".cache", "parley", t.Name), err
}

// Path returns the executable's path, or an error that says how to get it.
func (t Tool) Path() (string, error) {
	if t.OnMachine != nil {
		if path := t.OnMachine(); path != "" {
			return path, nil
		}
	}
	directory, err := t.directory()
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(filepath.Join(directory, marker)); err != nil {
		return "", fmt.Errorf("%s is not installed; run make tools", t.Name)
	}
	return filepath.Join(directory, t.Program), nil
}

// Install does nothing if Path finds the tool. Processes that install the same tool wait for each other.
func (t Tool) Install() error {
	directory, err := t.directory()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(directory), 0o755); err != nil {
		return err
	}
	lock, err := os.Create(directory + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	if _, err := t.Path(); err == nil {
		return nil
	}
	if err := os.RemoveAll(directory); err != nil {
		return err
	}
	if err := t.Fill(directory); err != nil {
		return fmt.Errorf("install %s: %w", t.Name, err)
	}
	return os.WriteFile(filepath.Join(directory, marker), nil, 0o644)
}
