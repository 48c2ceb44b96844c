.PHONY: test-dynoxide

# The store's and the engine's suites on a second DynamoDB, so that they do not rest on one emulator's reading of it.
test-dynoxide: tools
	$(OFFLINE) PARLEY_DYNAMODB=dynoxide go test -count 1 -timeout 20m ./pkg/internal/ports/store/dynamostore
	$(OFFLINE) PARLEY_DYNAMODB=dynoxide go test -count 1 -timeout 20m ./pkg/internal/tests/behaviour -run '/^dynamodb$$'
