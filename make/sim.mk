.PHONY: soak

SEEDS ?= 20000
FIRST ?= 1

# The seeds from FIRST on, so that a long run can be made in parts.
soak:
	go test -count=1 -timeout 3h ./pkg/internal/tests/sim -run Promises -v -first $(FIRST) -seeds $(SEEDS) -keep-going
