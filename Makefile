PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: train test test-package test-gate test-slow mutate mutate-merge lint bench-learning

train: $(READY)
	$(BIN)/refppo train CartPole-v1 $(ARGS)

test: $(READY)
	$(MAKE) --no-print-directory -j2 test-package test-gate

test-package: $(READY)
	$(BIN)/coverage run -m pytest -q --doctest-modules tests refppo --ignore=tests/mutation
	$(BIN)/coverage report

test-gate: $(READY)
	$(BIN)/pytest -q --doctest-modules tests/mutation mutation

test-slow: $(READY)
	$(BIN)/pytest -q -m slow

mutate: $(READY)
	$(BIN)/python -m mutation $(if $(ONLY),--only $(ONLY)) $(if $(AGAIN),--again) $(if $(SHARD),--shard $(SHARD))

mutate-merge: $(READY)
	$(BIN)/python -m mutation --merge

bench-learning: $(READY)
	$(BIN)/python benchmarks/learning.py $(SUITES)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt
	$(BIN)/pip install -q --no-deps -e .
	touch $@

.PHONY: bench-workers

bench-workers: $(READY)
	$(BIN)/python benchmarks/workers.py --out benchmarks/workers.json $(ARGS)

# RLlib pins its own Gymnasium, so comparisons with it run in an environment of their own.
.PHONY: audit audit-episode bench-episode

audit: .venv-audit/ready
	OMP_NUM_THREADS=1 .venv-audit/bin/python -m examples.audit.run
	$(MAKE) --no-print-directory audit-episode

audit-episode: .venv-audit/ready
	.venv-audit/bin/python -m examples.audit.episode_differential $(ARGS)

bench-episode: .venv-audit/ready
	.venv-audit/bin/python -m benchmarks.episode --out benchmarks/episode.json

.venv-audit/ready: examples/audit/requirements.txt
	$(PYTHON) -m venv .venv-audit
	echo '*' > .venv-audit/.gitignore
	.venv-audit/bin/pip install -q $$(grep '^torch==' $<)
	.venv-audit/bin/pip install -q -r $<
	touch $@

.PHONY: bench-oracle

bench-oracle: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.oracle > benchmarks/oracle.json

.PHONY: bench-oracle-files

bench-oracle-files: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.oracle_files > benchmarks/oracle_files.json

.PHONY: bench-self-play

bench-self-play: $(READY)
	$(BIN)/python benchmarks/self_play.py

.PHONY: bench

bench: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.speed --out benchmarks/speed.json $(ARGS)

.PHONY: bench-probes

bench-probes: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.probes > benchmarks/probes.json

.PHONY: bench-oracle-faults

bench-oracle-faults: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.oracle_faults --out benchmarks/oracle_faults.json

.PHONY: exercise pictures bench-bug-costs

exercise: $(READY)
	@$(BIN)/python -m exercises $(ARGS)

pictures: $(READY)
	$(BIN)/python -m docs.pictures.draw

bench-bug-costs: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.bug_costs
