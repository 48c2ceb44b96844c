LAMBDA_ARCH ?= arm64

# sam build asks for build-<logical id> and takes what it finds in ARTIFACTS_DIR.
function_directory = $(shell echo $(1) | sed 's/\([a-z]\)\([A-Z]\)/\1-\2/g' | tr '[:upper:]' '[:lower:]')

build-%Function:
	GOOS=linux GOARCH=$(LAMBDA_ARCH) go build -trimpath -buildvcs=false -tags lambda.norpc -ldflags '-s -w $(STAMP)' \
		-o "$(or $(ARTIFACTS_DIR),bin/$(call function_directory,$*))/bootstrap" ./functions/$(call function_directory,$*)

.PHONY: test-stack check-stacks test-localstack stop-localstack

# Go's test cache cannot see that the results in localstack/ depend on the template and the functions.
test: export GOFLAGS += -count=1

# Two stacks on the emulators, without Docker. make test runs this too.
test-stack: tools
	cd localstack && $(OFFLINE) go test -count 1 -timeout 40m .

# Two stacks of yours, with your own credentials: make check-stacks STACKS=a@us-east-1,b@eu-west-1
check-stacks:
	$(if $(STACKS),,$(error name two stacks, as in STACKS=a@us-east-1,b@eu-west-1))
	cd localstack && PARLEY_STACKS=$(STACKS) go test -count 1 -timeout 40m .

COMPOSE := docker compose --file localstack/compose.yaml
LOCALSTACK := $(OFFLINE) SAM_CLI_TELEMETRY=0 AWS_ENDPOINT_URL=http://127.0.0.1:4566 AWS_ENDPOINT_URL_S3=http://s3.localhost.localstack.cloud:4566
LOCALSTACK_DEPLOY := $(LOCALSTACK) sam deploy --resolve-s3 --capabilities CAPABILITY_IAM --no-fail-on-empty-changeset --parameter-overrides ApiType=REST

test-localstack: tools
	$(COMPOSE) up --detach --wait
	$(LOCALSTACK) LAMBDA_ARCH=$$(go env GOHOSTARCH) sam build --build-dir bin/localstack
	$(LOCALSTACK_DEPLOY) --template-file bin/localstack/template.yaml --stack-name east --region us-east-1
	$(LOCALSTACK_DEPLOY) --template-file bin/localstack/template.yaml --stack-name west --region eu-west-1
	cd localstack && $(LOCALSTACK) PARLEY_STACKS=east@us-east-1,west@eu-west-1 go test -count 1 -timeout 40m .

stop-localstack:
	$(COMPOSE) down
