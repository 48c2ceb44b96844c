.PHONY: bench-links

# How much of a slow link a backlog fills, and how long a healthy peer waits while another hangs.
bench-links:
	$(OFFLINE) go test ./pkg/internal/tests/links -run '^$$' -bench . -benchtime 1x
