PYTHON ?= python3
LINK := collections/ansible_collections/gpufleet/tenancy
# pytest covers these scenarios' roles too, so only `make soak` runs them.
REPEATS := gpu_operator ib_fabric kai_scheduler network_operator nodewright vcluster_platform
SCENARIOS ?= $(filter-out existing_cluster,$(notdir $(patsubst %/molecule.yml,%,$(wildcard molecule/*/molecule.yml))))
# Each has a lab of its own, and waits for it about half of the time.
WORKERS ?= 5

# These sanity tests download their own tools. `make sanity SANITY=` runs them too.
ONLINE_SANITY := ansible-doc import pep8 pylint runtime-metadata validate-modules yamllint
SANITY ?= --local $(addprefix --skip-test ,$(ONLINE_SANITY))

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.ONESHELL:
.NOTPARALLEL:
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)
export ANSIBLE_COLLECTIONS_PATH := $(CURDIR)/collections
# Without cached bytecode, each of the many playbook runs would compile the collection again.
unexport PYTHONDONTWRITEBYTECODE
# The tests' API servers then spend memory to save CPU time, and do not fight over the cores.
pytest pytest-slow soak test-upstream molecule: export GOGC := 400
pytest pytest-slow soak test-upstream molecule: export GOMAXPROCS := 1

.PHONY: demo test test-slow test-upstream check lint sanity pytest pytest-slow molecule molecule-slow soak release-check interface bench setup system-packages lab-up lab-down

demo: lab-up
	@. .lab/env
	# Where OpenSM can be had, a customer with its own InfiniBand partition joins the three teams.
	if python -m lab.fabric up; then fabric="-i inventories/lab -i inventories/lab-fabric"; fi
	ansible-playbook $${fabric:-} site.yml onboard-tenant.yml
	lab/demo.sh .lab/kubeconfigs/nlp.login.yaml
	cat lab/demo.txt

test: lint sanity pytest

test-slow: pytest-slow molecule-slow

check: setup
	ruff check
	ruff format --check
	mypy
	lint-imports --no-cache
	pytest --numprocesses=2 tests/unit

lint: setup
	ruff check
	ruff format --check
	mypy
	lint-imports --no-cache
	ansible-lint --offline
	antsibull-docs lint-collection-docs --plugin-docs --validate-collection-refs self .

# ansible-test wants real folders named after the collection, outside any other repository. The lab is not shipped.
sanity: setup
	@copy=$$(mktemp -d)
	trap 'rm -rf "$$copy"' EXIT
	mkdir -p "$$copy/ansible_collections/gpufleet/tenancy"
	git ls-files -z --cached --others --exclude-standard -- . :!lab \
		| tar --null --files-from - --ignore-failed-read -c | tar -x -C "$$copy/ansible_collections/gpufleet/tenancy"
	cd "$$copy/ansible_collections/gpufleet/tenancy"
	ansible-test sanity --python "$$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])')" $(SANITY)

pytest: setup system-packages
	pytest --numprocesses=$(WORKERS) -m 'not (slow or soak or release)'

pytest-slow: setup system-packages
	pytest --numprocesses=$(WORKERS) -m 'slow and not soak'

# A scenario keeps only one core busy, so each has a lab of its own and three run at a time.
molecule-slow: setup system-packages
	printf '%s\n' $(filter-out $(REPEATS),$(SCENARIOS)) | xargs --max-procs=3 -I {} $(MAKE) molecule SCENARIOS={}

soak: setup system-packages
	pytest --numprocesses=$(WORKERS) -m soak
	$(MAKE) molecule SCENARIOS='$(REPEATS)'

# The same tests, with upstream's own charts and programs in the stand-ins' place. Each real system costs CPU time.
test-upstream: setup system-packages
	@python -c 'import sys; from lab.upstream.systems import real_systems, report; real_systems() or sys.exit("\n".join(["No system is real:", *report()]))'
	pytest --numprocesses=2 -m 'not release and not soak' $(or $(TESTS),tests/integration tests/lab)

release-check: setup system-packages
	pytest -m release

interface: setup
	PYTHONPATH=collections python -m tests.frozen.interface

# For example: make bench PARTS="new large" ROUNDS=3
bench: setup
	python -m benchmarks $(PARTS) --rounds $(or $(ROUNDS),1)

# On a lab of its own, so that the demo's is left alone. What Molecule remembers of that lab ends with it.
molecule: setup system-packages
	@folder=$$(mktemp -d)
	trap 'python -m lab down --dir "$$folder/lab"; rm -rf "$$folder"' EXIT
	python -m lab up --dir "$$folder/lab"
	. "$$folder/lab/env"
	for scenario in $(SCENARIOS); do
		MOLECULE_EPHEMERAL_DIRECTORY="$$folder/$$scenario" molecule test --scenario-name "$$scenario"
	done

# For the tests that boot machines. Without root they are skipped anyway. Ubuntu lacks Debian's keyring.
MACHINE_PACKAGES := debian-archive-keyring mmdebstrap openssh-client systemd-container
system-packages:
	@if [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null && ! dpkg --status $(MACHINE_PACKAGES) &>/dev/null; then
		apt-get update -qq
		DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $(MACHINE_PACKAGES)
	fi

setup: .venv/installed $(LINK)

.venv/installed: requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --requirement requirements-dev.txt
	touch $@

# A bare checkout cannot resolve its own collection name.
$(LINK):
	mkdir -p $(@D)
	ln -s ../../.. $@

lab-up: setup
	@python -m lab up

lab-down: setup
	@python -m lab.fabric down
	python -m lab down
