.PHONY: quick test race tools

# The tiers of docs/testing.md.

# Linking takes half of make quick's time, so it leaves out the packages whose every test would skip.
ALL_SKIPPED := emulator|onetomany|postgres-cache|postgres-saga|saga|audit/postgres|relay|s3blob|dynamostore|upgrade|packages

# With PARLEY_TOOLS pointing nowhere, a test that needs an emulator and does not skip fails on every machine.
quick:
	$(OFFLINE) PARLEY_TOOLS=/dev/null go test -short $$(go list ./... | grep -Ev '/($(ALL_SKIPPED))$$')

# The last release, for the tests of upgrades. They skip in a checkout whose history lacks it.
RELEASE := 63dff3e
RELEASED := $(if $(shell git cat-file -t $(RELEASE) 2>/dev/null),$(TOOLS)/parley-$(RELEASE))

$(TOOLS)/parley-$(RELEASE):
	source=$$(mktemp -d) && git archive $(RELEASE) | tar -x -C $$source && go build -C $$source -o $@ ./cmd/parley; \
		status=$$?; rm -rf $$source; exit $$status

test: export PARLEY_RELEASED := $(RELEASED)
test: tools $(RELEASED)
	@for module in $(MODULES); do (cd $$module && $(OFFLINE) go test -timeout 40m ./...) || exit 1; done

# The packages whose tests run goroutines side by side in one process.
CONCURRENT := ./pkg/parley/... ./pkg/parleytest $(addprefix ./pkg/internal/, activation audit audit/debezium broker/... homes/... kit/... \
	ports/store/memory ports/store/pebblestore ports/transport/httptransport tests/behaviour tests/client tests/security)

# The race detector needs cgo, and so a C compiler.
race:
	$(OFFLINE) CGO_ENABLED=1 go test -race -short -timeout 30m $(CONCURRENT)

INSTALL := go run ./internal/tools/install

# Chromium, PgBouncer and systemd-analyze are system packages. Without the right to install them, their tests fail and say so, and the others still run.
tools:
	@$(INSTALL) python psycopg kms lambda postgres duckdb dynoxide openapi-typescript nfpm >/dev/null
	@missing=; $(INSTALL) chromium >/dev/null 2>&1 || missing="chromium fonts-liberation"; \
	$(INSTALL) pgbouncer >/dev/null 2>&1 || missing="$$missing pgbouncer"; \
	command -v systemd-analyze >/dev/null || missing="$$missing systemd"; \
	if [ -n "$$missing" ] && [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -qq --no-install-recommends \
			$$missing >/dev/null; \
	fi

# The audit's processor time for each change, beside the last release's.
.PHONY: bench-audit-cpu
bench-audit-cpu: build $(TOOLS)/parley-$(RELEASE)
	@go run ./examples/audit -parley bin/parley -beside $(TOOLS)/parley-$(RELEASE) -changes $(or $(CHANGES),200000)
