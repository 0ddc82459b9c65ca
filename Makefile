PYTHON ?= python3
VENV := $(CURDIR)/.venv
LINK := collections/ansible_collections/gpufleet/tenancy

export PATH := $(VENV)/bin:$(PATH)

.PHONY: setup lab-up lab-down

setup: .venv/installed $(LINK)

.venv/installed: requirements-dev.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --requirement requirements-dev.txt
	touch $@

# A bare checkout cannot resolve its own collection name.
$(LINK):
	mkdir -p $(@D)
	ln -s ../../.. $@

lab-up: setup
	.venv/bin/python -m lab up

lab-down: setup
	.venv/bin/python -m lab down
