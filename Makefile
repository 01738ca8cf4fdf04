PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo install models test test-vllm lint docs bench

demo: $(INSTALLED)
	rm -rf runs/demo
	$(BIN)/frhpc submit --input jobs/example/answers.jsonl --corpus jobs/example/docs.jsonl \
		--run runs/demo --scheduler local --wait
	$(BIN)/python jobs/example/show.py runs/demo

install: $(INSTALLED)

models: $(INSTALLED)
	$(BIN)/frhpc stage jobs/cpu.toml --set 'sweep.factcheck.preset=["default", "fast"]'

test: models
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not vllm" -n 4 --dist worksteal

test-vllm: $(INSTALLED)
	tests/install_vllm_cpu.sh .tools/vllm
	FRHPC_TEST_VLLM=.tools/vllm $(BIN)/pytest -m vllm

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python -m tools.job_file_page

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ONLY) $(if $(DATA),--data $(DATA)) $(if $(RUN),--run $(RUN))

$(INSTALLED): pyproject.toml envs/constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint envs/constraints.txt torch --editable '.[dev]'
	touch $@
