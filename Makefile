ENGINE ?= $(firstword $(foreach engine,podman docker buildah,$(shell command -v $(engine))) docker)
KUBECTL ?= kubectl
FUZZ_TIME ?= 10m
VERSION ?= 0.0.0-g$(shell git rev-parse --short HEAD 2>/dev/null)
# make itself exports the variables that a user gives it.
export KUBECTL VERSION

# One way of compiling, so that every target shares the build cache.
export CGO_ENABLED = 0
export GOFLAGS := $(shell go env GOFLAGS 2>/dev/null) -trimpath

# A tool on the PATH wins. Otherwise the lab fetches it.
tool = $$(command -v $(1) || go run ./test/setup -print $(1))
GORELEASER ?= $(call tool,goreleaser)

.PHONY: help build unit test core e2e record demo lab lint docs setup image push manifests deploy undeploy bench drill soak fuzz packages dist needs-image

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / {printf "  make %-10s %s\n", $$1, $$2}' Makefile
	@echo
	@echo '  IMAGE=NAME:TAG               the image, for image, push, manifests and deploy'
	@echo '  API_SERVER=https://HOST:PORT the API server as nodes reach it with no Service proxy'
	@echo '  CONFIG=FILE                  a config to validate and install (default: deploy keeps the one in the cluster)'
	@echo '  NODEAGENT=PATH               the program that validates it, and that cleans up (default: built from here, with Go)'
	@echo '  HISTORY=auto|off|on          whether the agent records each incident (default: on where it is confined)'
	@echo '  RUNBOOK_URL=URL              where the alerts link to, if you keep the folder docs elsewhere'
	@echo '  REPAIR=off|dry-run|on        whether the agent may restart the kubelet'
	@echo '  CANARY=auto|off|on           whether it may test its node with a pod of its own (default: on where it is confined)'
	@echo '  CANARY_PULL_POLICY=POLICY    Never, or IfNotPresent where the kubelet checks pull credentials'
	@echo '  QUARANTINE=off|dry-run|on    whether it may taint a node that cannot start pods'
	@echo '  MOVE_PODS=off|on             whether it may delete the stuck pods of a tainted node, where they lose nothing'
	@echo '  CONFINEMENT=on|off           whether policies hold each agent to its node (default: on, from Kubernetes 1.30)'
	@echo '  BUILD_FLAGS="FLAG..."        more for the build of the image, such as --platform=linux/arm64'
	@echo '  PEER=PATH                    bin/node-problem-detector in its source folder, for bench and drill'
	@echo '  LAB_FLAGS="-node crio"       the kind of node for lab, and with -nodes how many'
	@echo '  VERSION=X.Y.Z                the version, for dist'
	@echo '  WITH="NAME..."               more from deploy/components, such as monitoring or openshift'

build: ## Build bin/nodeagent
	go build -ldflags='-s -w' -o bin/nodeagent ./cmd/nodeagent

unit: ## Run the unit tests and the replays, which need no lab
	go test -short ./...

# The longest packages are named first, so that the others run beside them.
test: ## Run the unit and integration tests (as root; installs what they need)
	go run ./test/setup hosts
	CGO_ENABLED=1 go test -race -parallel 4 -timeout 20m ./test/integration ./pkg/systemd ./internal/journal ./...

core: ## Run the end-to-end tests that CI runs (as root)
	go run ./test/setup node
	go test -tags e2e -count 1 -timeout 30m -failfast -v ./test/e2e -run TestCore

e2e: ## Run all the end-to-end tests on a real node in QEMU (as root)
	go run ./test/setup node
	go test -tags e2e -count 1 -timeout 150m -v ./test/e2e -skip TestCore $(E2E_FLAGS)

record: ## Record each fault from a real node again, for test/replay (as root)
	go run ./test/setup node
	go run ./test/drill -record test/replay/testdata $(DRILL_FLAGS)
	go test -count 1 ./test/replay -update

demo: ## Break a real node, and watch the agent find and cure it (as root)
	go run ./test/setup node
	go run ./test/demo

lab: build ## Leave a cluster of two real nodes running, to try the agent on (as root)
	go run ./test/setup node
	go build -o bin/lab ./test/labctl
	bin/lab up $(LAB_FLAGS)

lint: ## Run go vet and golangci-lint
	go vet -tags e2e,record ./...
	GOOS=windows go build -o /dev/null ./cmd/nodeagent
	$(call tool,golangci-lint) run

docs: ## Make the pages of reasons, alerts and keys, the scripts' results, the golden files and the chart's schema again
	go run ./cmd/nodeagent explain -o markdown >docs/reasons.md
	go run ./cmd/nodeagent explain -o markdown alerts >docs/alerts.md
	go run ./cmd/nodeagent explain -o markdown config >docs/keys.md
	go test -count 1 ./internal/engine ./internal/config ./cmd/nodeagent ./test/replay -run 'Scripts|Golden|ChartSchema|Recordings' -update
	go test -count 1 ./deploy -update

setup: ## Install the lab's tools and fill its cache (as root)
	go run ./test/setup hosts node

image: needs-image ## Build the container image
	$(ENGINE) build $(BUILD_FLAGS) --tag '$(IMAGE)' .

push: image ## Build the image and push it
	$(ENGINE) push '$(IMAGE)'

manifests: needs-image ## Print what deploy would apply to Kubernetes 1.30 or later
	@deploy/install.sh manifests

deploy: needs-image ## Install or upgrade the agent on kubectl's current cluster
	@deploy/install.sh deploy

bench: ## Measure the agent beside journalctl, and PEER if given (as root)
	go run ./test/setup hosts node
	go run ./test/bench -peer '$(PEER)' $(BENCH_FLAGS)

drill: ## Make each fault on a real node, and time how it is named, fenced and cured (as root)
	go run ./test/setup node
	go run ./test/drill -peer '$(PEER)' $(DRILL_FLAGS)

soak: ## Run a real node for half an hour with no fault, and for an hour with faults and kills (as root)
	$(MAKE) e2e E2E_FLAGS='-run Lifecycle -soak 30m'
	go run ./test/drill -soak 1h

fuzz: ## Fuzz the journal reader, the log parsers and the config, for FUZZ_TIME each
	for package in internal/journal pkg/kubeletlog internal/analyze internal/config internal/catalog; do \
	  for fuzzer in $$(go test -list '^Fuzz' ./$$package | grep '^Fuzz'); do \
	    go test -run '^$$' -fuzz "^$$fuzzer\$$" -fuzzminimizetime 20x -fuzztime $(FUZZ_TIME) ./$$package || exit; done; done

undeploy: ## Remove the agent, and all that it wrote, from that cluster
	@deploy/install.sh undeploy

packages:
	$(GORELEASER) release --snapshot --clean --parallelism 1

dist: packages ## Build the archives, packages, image archive and checksums in dist/ (needs buildah)
	deploy/image-archive.sh dist

needs-image:
	@test -n '$(IMAGE)' || { echo 'name the image, as in IMAGE=registry.example/nodeagent:v1' >&2; exit 2; }
