.PHONY: release

# Each platform takes a few minutes to compile the first time. aws is the functions with their template.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64 aws
RELEASE_DIR ?= bin/release

release:
	go run ./internal/tools/release -version "$(VERSION)" -to "$(RELEASE_DIR)" $(PLATFORMS)
