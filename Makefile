SHELL := bash
.PHONY: demo test lint docs setup

demo: setup
	@. tools/activate && python tools/demo.py

test: setup
	. tools/activate && pytest

lint: setup
	. tools/activate && ruff check . && ruff format --check . && mypy

docs: setup
	. tools/activate && python tools/reference.py

setup:
	@tools/setup
