.PHONY: run bench-audit bench-listen bench-capture

# Central auditing on real processes. FILE names Debezium change events to ship in place of made-up ones.
run: build
	@go run ./examples/audit -parley bin/parley $(if $(FILE),-file "$(FILE)")

# Time and peak memory of shipping 1,000,000 changes, with the master up and with it down.
bench-audit: build
	@go run ./examples/audit -parley bin/parley -backlog -changes $(or $(CHANGES),1000000)

# The listener's rate under one serial sender, and its peak memory early and late in the stream.
bench-listen:
	go test -run '^$$' -bench SerialSender -benchtime $(or $(EVENTS),30000)x ./pkg/internal/audit/listener

# The rate of pgbench without and with PostgreSQL capture, how far capture falls behind, and its peak memory.
bench-capture: tools
	go test -run '^$$' -bench Pgbench -benchtime 1x ./pkg/internal/audit/postgres
