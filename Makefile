# docs/testing.md explains these targets. Each one sets up what it needs.

CASES ?= tests/data
WORKERS ?= 5
VM_WORKERS ?= 2
export LAB_TOOLS ?= .venv
BIN := $(CURDIR)/$(LAB_TOOLS)/bin
SETUP := tests/lab/libexec/setup
BY_FILE = --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder

export PATH := $(BIN):$(PATH):/usr/sbin:/sbin
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/build

# Through sudo, keep root's caches out of the checkout.
ifneq ($(shell id -u),0)
AS_ROOT := sudo -EH env "PATH=$(PATH)" PYTHONDONTWRITEBYTECODE=1 \
	"PYTEST_ADDOPTS=-p no:cacheprovider $(PYTEST_ADDOPTS)" \
	HYPOTHESIS_STORAGE_DIRECTORY=build/hypothesis-root
endif

.PHONY: test test-all test-newest test-oldest test-vm setup setup-lab setup-vm tools lint unit integration extended
.PHONY: newest-node conformance demo bench docs clean
.NOTPARALLEL:

test: lint unit integration

test-all: test extended newest-node

test-newest: setup
	@$(SETUP) newest
	$(MAKE) LAB_TOOLS=build/newest unit integration extended

test-oldest: setup
	$(MAKE) LAB_ANSIBLE=build/oldest integration extended

test-vm: setup-vm
	$(AS_ROOT) pytest tests/vm --numprocesses $(VM_WORKERS) --durations 0 --durations-min 60

setup-vm:
	@$(SETUP) lab release vm vm_amazon_like vm_arm64

setup: setup-lab
	@$(SETUP) extremes oldest importer debian11 debian_testing

setup-lab:
	@$(SETUP) lab repository browser kubernetes nomad release

tools:
	@$(SETUP) venv collection

lint: tools
	ruff check
	ruff format --check
	mypy
	ansible-lint --offline --profile production </dev/null
	python tests/tools/validate_modules.py
	pytest tests/vm --collect-only -qq
	cfn-lint --regions ALL_REGIONS --include-checks I --template docs/iam/cloudformation.yaml

unit: tools
	pytest tests/unit --numprocesses auto --dist loadfile

integration: setup-lab
	$(AS_ROOT) pytest tests/integration -m "not extended" $(BY_FILE)

extended: setup
	$(AS_ROOT) pytest tests/integration -m extended $(BY_FILE)

# Tests that have debian12 in their ids, and the other runtimes' comparisons, would only be repeated.
newest-node: setup
	$(AS_ROOT) env LAB_RECENT_OS=debian-testing pytest $(BY_FILE) -k "not debian12" tests/integration/runtimes \
		tests/integration/firewalls/test_dockers_policy.py \
		tests/integration/differential/test_docker.py tests/integration/differential/test_podman5.py

conformance:
	@$(SETUP) lab
	$(AS_ROOT) pytest tests -m conformance --cases="$(CASES)"

demo:
	tests/lab/lab run -- python tests/demo/demo.py

bench: setup
	$(AS_ROOT) python tests/bench/run.py $(if $(TRACES),--traces="$(TRACES)") $(BENCH)

docs: tools
	cd tests && python -m tools.pool_role
	python tests/tools/reference.py
	python tests/tools/cloudformation.py
	antsibull-changelog generate

clean:
	$(AS_ROOT) rm -rf --one-file-system build .venv
