// Command release builds what users install. make release runs it from the repository's root.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/parleymq/parley/internal/tools"
)

// A Debian package needs a version of this form.
var validVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

type release struct {
	version string
	// output gets the packages, and staging the directories that they are made from.
	output, staging string
	made            []string
}

func main() {
	log.SetFlags(0)
	var r release
	flag.StringVar(&r.version, "version", "", "the release's name, such as v1.2.0")
	flag.StringVar(&r.output, "to", "", "the directory for the packages")
	flag.Parse()
	if err := r.run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func (r *release) run(platforms []string) (err error) {
	if !validVersion.MatchString(r.version) {
		return fmt.Errorf("VERSION is %q; give one such as VERSION=v1.2.0", r.version)
	}
	if err := os.MkdirAll(r.output, 0o755); err != nil {
		return err
	}
	if r.staging, err = os.MkdirTemp("", "parley-release-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.staging)) }()
	for _, platform := range platforms {
		system, processor, ok := strings.Cut(platform, "/")
		switch {
		case platform == "aws":
			err = r.packFunctions()
		case ok:
			err = r.packCommand(system, processor)
		default:
			err = errors.New("a platform is aws, or SYSTEM/PROCESSOR such as linux/amd64")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
	}
	return r.writeChecksums()
}

func (r *release) name(platform string) string {
	return "parley_" + strings.TrimPrefix(r.version, "v") + "_" + platform
}

// add returns the path of a new package.
func (r *release) add(name string) string {
	r.made = append(r.made, name)
	return filepath.Join(r.output, name)
}

// packCommand makes the archive of the parley command, and for Linux the Debian package.
func (r *release) packCommand(system, processor string) error {
	name := r.name(system + "_" + processor)
	directory := filepath.Join(r.staging, name, name)
	program, pack, extension := filepath.Join(directory, "parley"), writeTarGz, ".tar.gz"
	if system == "windows" {
		program, pack, extension = program+".exe", writeZip, ".zip"
	}
	err := errors.Join(
		copyFiles(directory, "LICENSE", "README.md", "infra/package/parley.yaml"),
		copyFiles(filepath.Join(directory, "docs"), "docs/*.*"),
		copyFiles(filepath.Join(directory, "examples", "audit"), "examples/audit/changes.jsonl"),
		run("make", nil, "build", "BINARY="+program, "GOOS="+system, "GOARCH="+processor, "VERSION="+r.version, "STRIP=-s -w"),
	)
	if err != nil {
		return err
	}
	if err := pack(r.add(name+extension), filepath.Dir(directory)); err != nil || system != "linux" {
		return err
	}
	if err := tools.NFPM.Install(); err != nil {
		return err
	}
	nfpm, err := tools.NFPM.Path()
	if err != nil {
		return err
	}
	return run(nfpm, []string{"VERSION=" + r.version, "ARCH=" + processor, "UNPACKED=" + directory},
		"package", "--config", "infra/package/nfpm.yaml", "--packager", "deb", "--target", r.add(r.name(processor)+".deb"))
}

// builtByMake matches a function of template.yaml, from its logical id to the start of its properties.
var builtByMake = regexp.MustCompile(`(?m)^(  (\w+Function):\n(?:    .*\n)*?)    Metadata: \{BuildMethod: makefile\}\n    Properties:\n`)

// packFunctions makes an archive that sam deploy takes as it is. Each function is a zip, which keeps its mode on any system.
func (r *release) packFunctions() error {
	name := r.name("aws")
	directory := filepath.Join(r.staging, name, name)
	source, err := os.ReadFile("template.yaml")
	if err != nil {
		return err
	}
	template := builtByMake.ReplaceAllString(string(source), "${1}    Properties:\n      CodeUri: functions/${2}.zip\n")
	err = errors.Join(
		copyFiles(directory, "LICENSE", "samconfig.toml", "docs/aws.md"),
		copyFiles(filepath.Join(directory, "infra"), "infra/*.*"),
		os.Mkdir(filepath.Join(directory, "functions"), 0o755),
		os.WriteFile(filepath.Join(directory, "template.yaml"), []byte(strings.Replace(template, "    CodeUri: .\n", "", 1)), 0o644),
	)
	if err != nil {
		return err
	}
	for _, match := range builtByMake.FindAllStringSubmatch(string(source), -1) {
		id, built := match[2], filepath.Join(r.staging, match[2])
		// The template says arm64.
		if err := run("make", nil, "build-"+id, "ARTIFACTS_DIR="+built, "VERSION="+r.version, "LAMBDA_ARCH=arm64"); err != nil {
			return err
		}
		if err := writeZip(filepath.Join(directory, "functions", id+".zip"), built); err != nil {
			return err
		}
	}
	return writeZip(r.add(name+".zip"), filepath.Dir(directory))
}

func (r *release) writeChecksums() error {
	var sums []byte
	for _, name := range r.made {
		content, err := os.ReadFile(filepath.Join(r.output, name))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), name)
		fmt.Println(filepath.Join(r.output, name))
	}
	return os.WriteFile(filepath.Join(r.output, "SHA256SUMS"), sums, 0o644)
}

func run(program string, environment []string, args ...string) error {
	command := exec.Command(program, args...)
	command.Env = append(os.Environ(), environment...)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}
