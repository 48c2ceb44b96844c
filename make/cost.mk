.PHONY: cost

cost: tools
	cd localstack && $(OFFLINE) go run ./cost $(PARTS)
