.PHONY: bench bench-memory

bench:
	cd localstack/bench && $(OFFLINE) go test -run '^$$' -bench . -benchtime 1x -timeout 30m

# The server's peak memory while 500 clients send, and then receive, 4 MiB each.
bench-memory:
	cd localstack/bench && $(OFFLINE) go test -run '^$$' -bench '^BenchmarkManyLargeCalls$$' -benchtime 1x
