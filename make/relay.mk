.PHONY: bench-relay

# How soon a queue's procedure starts after a send, and how many messages it handles in a second.
bench-relay:
	$(OFFLINE) go test ./pkg/internal/relay -run '^$$' -bench Procedure -benchtime 1x
