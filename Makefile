export CGO_ENABLED := 0

GOLANGCI_LINT_VERSION := v2.15.0
TOOLS := $(or $(PARLEY_TOOLS),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/parley)
GOLANGCI_LINT := $(TOOLS)/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
MODULES := . localstack internal/emulator/localkms

# Tests and demos never reach AWS.
OFFLINE := AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_SESSION_TOKEN= AWS_EC2_METADATA_DISABLED=true

# A build is named by its tag, or else by its commit. Outside a Git checkout it has no name unless you give one.
VERSION ?= $(shell git describe --tags --exact-match --match 'v*' --dirty 2>/dev/null || \
	git describe --always --dirty --exclude '*' 2>/dev/null | sed 's/^/v0.0.0-g/')
STAMP = -X github.com/parleymq/parley/pkg/internal/kit/build.version=$(VERSION)
BINARY ?= bin/parley

.PHONY: build install lint

build:
	go build -trimpath -ldflags '$(STRIP) $(STAMP)' -o "$(BINARY)" ./cmd/parley

install:
	go install -trimpath -ldflags '$(STAMP)' ./cmd/parley

lint: $(GOLANGCI_LINT)
	@for module in $(MODULES); do (cd $$module && go vet ./... && $(GOLANGCI_LINT) run --config $(CURDIR)/.golangci.yml ./...) || exit 1; done

$(GOLANGCI_LINT):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

-include make/*.mk
