.PHONY: bench-reading

# One row's history beside a full read, the memory of audit table, and the cost of many tables and of the key filters.
bench-reading: build tools
	$(OFFLINE) go test ./pkg/internal/audit/replay -run '^$$' -bench History -timeout 30m
	@go run ./examples/audit -parley bin/parley -tables 1 -changes 1000000
	@go run ./examples/audit -parley bin/parley -tables 5 -changes 200000
	@go run ./examples/audit -parley bin/parley -tables 200 -changes 200000
	$(OFFLINE) go test ./pkg/internal/audit -run '^$$' -bench WriteUnits -benchtime 3x
