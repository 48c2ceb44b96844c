.PHONY: bench bench-backlog bench-memory

BENCH = cd localstack/bench && $(OFFLINE) go test -run '^$$' -benchtime 1x -timeout 30m -bench

# Rates beside a PostgreSQL queue and NATS JetStream, between two instances, and through the Go client's batcher.
bench:
	@$(INSTALL) postgres >/dev/null
	$(BENCH) 'BesidePeers|BetweenInstances|Batcher'

# The time of each call while a million messages wait, and while 100,000 dialogs are open.
bench-backlog:
	$(BENCH) UnderBacklog

# The server's peak memory while 500 clients send, and then receive, 4 MiB each.
bench-memory:
	$(BENCH) ManyLargeCalls
