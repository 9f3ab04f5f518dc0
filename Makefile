SHELL := bash
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
.PHONY: demo test lint docs setup

demo: setup
	@. tools/activate && python tools/demo.py

test: setup
	. tools/activate && $(ONE_THREAD) pytest -m "not nodes" -n 2 --dist loadfile
	. tools/activate && pytest -m nodes

lint: setup
	. tools/activate && ruff check . && ruff format --check . && mypy

docs: setup
	. tools/activate && python tools/reference.py

setup:
	@tools/setup
