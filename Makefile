PYTHON ?= python3
NEWEST_PYTHON ?= python3.13
BIN := .venv/bin
READY := .venv/ready
PACKAGE_ONLY := --ignore=tests/exercises --ignore=tests/mutation
BENCH := OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks

.PHONY: train check assignment exercise pictures

train: $(READY)
	$(BIN)/refppo train CartPole-v1 $(ARGS)

check: $(READY)
	@$(BIN)/refppo check $(ARGS)

assignment: $(READY)
	@$(BIN)/python -m exercises.assignment $(ARGS)

exercise: $(READY)
	@$(BIN)/python -m exercises $(if $(SEED),--seed="$$SEED") $(ARGS)

pictures: $(READY)
	$(BIN)/python -m docs.pictures.draw

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements.txt
	$(BIN)/pip install -q --no-deps -e .
	touch $@

.PHONY: test test-oracle test-trainer test-gate test-course test-slow test-deep test-oldest test-newest
.PHONY: coverage mutate mutate-merge mutate-remember mutmut lint

test: $(READY)
	$(MAKE) --no-print-directory -j3 test-oracle test-trainer test-gate test-course

test-oracle: $(READY)
	$(BIN)/pytest -q --doctest-modules tests/oracle refppo/oracle

test-trainer: $(READY)
	$(BIN)/pytest -q --doctest-modules tests refppo $(PACKAGE_ONLY) --ignore=tests/oracle --ignore=refppo/oracle

test-gate: $(READY)
	$(BIN)/pytest -q --doctest-modules tests/mutation mutation

test-course: $(READY)
	$(BIN)/pytest -q --doctest-modules tests/exercises exercises/assignment

# Apart from `make test`, since tracing doubles its time. The gate requires the same coverage.
# A lucky draw of a property test covers nothing.
coverage: $(READY)
	$(BIN)/coverage run -m pytest -q -m "not slow and not hypothesis" --doctest-modules tests refppo \
		$(PACKAGE_ONLY)
	$(BIN)/coverage report

test-slow: $(READY)
	$(BIN)/pytest -q -m slow

test-deep: $(READY)
	$(BIN)/pytest -q -m hypothesis --hypothesis-profile=deep tests $(PACKAGE_ONLY) $(ARGS)

# The package's tests on the lower bounds of pyproject.toml, which are read from there.
test-oldest: .venv-oldest/ready
	.venv-oldest/bin/pytest -q --doctest-modules tests refppo $(PACKAGE_ONLY)

.venv-oldest/ready: pyproject.toml
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/pip install -q -e . $$(grep -oE '[a-z-]+>=[0-9.]+' $< | sed 's/>=/==/') \
		$$(grep -E '^(pytest|hypothesis)==' requirements.txt) jax jsonschema stable-baselines3
	touch $@

test-newest: .venv-newest/ready
	.venv-newest/bin/pytest -q --doctest-modules tests refppo mutation

.venv-newest/ready: requirements.txt pyproject.toml
	$(NEWEST_PYTHON) -m venv .venv-newest
	.venv-newest/bin/pip install -q -r requirements.txt
	.venv-newest/bin/pip install -q --no-deps -e .
	touch $@

mutate: $(READY)
	$(BIN)/python -m mutation $(if $(ONLY),--only $(ONLY)) $(if $(AGAIN),--again) $(if $(SHARD),--shard $(SHARD)) \
		$(if $(SINCE),--since="$$SINCE") $(if $(WORKERS),--workers $(WORKERS))

mutate-merge: $(READY)
	$(BIN)/python -m mutation --merge

mutate-remember: $(READY)
	$(BIN)/python -m mutation --remember

# Every optimizer imports torch._dynamo. As a plugin it loads once, and not again for each mutant.
mutmut: $(READY)
	PYTEST_PLUGINS=torch._dynamo $(BIN)/python -m mutation.stock refppo/core refppo/episode refppo/plain.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.PHONY: bench bench-sizes bench-scores bench-learning bench-bug-costs bench-self-play bench-workers
.PHONY: bench-diagnostics bench-intervals
.PHONY: bench-oracle bench-oracle-files bench-oracle-faults bench-oracle-scripts bench-probes
.PHONY: bench-oracle-patches bench-oracle-script-patches bench-oracle-language

bench: $(READY)
	$(BIN)/pip install -q -c requirements.txt sbx-rl==0.28.0
	$(BENCH).speed --out benchmarks/speed.json $(ARGS)

bench-sizes: $(READY)
	$(BENCH).sizes > benchmarks/sizes.json

bench-scores: $(READY)
	$(BIN)/pip install -q -r benchmarks/scores/requirements.txt
	set -e; for study in $(or $(STUDIES),classic hopper walkers); do \
		$(BIN)/refppo study benchmarks/scores/$$study.yaml --out runs/scores/$$study; \
		cp runs/scores/$$study/summary.json benchmarks/results/scores-$$study.json; \
		cp runs/scores/$$study/curves.png docs/pictures/scores-$$study.png; \
	done

bench-learning: $(READY)
	$(BIN)/python -m benchmarks.learning $(SUITES)

bench-diagnostics: $(READY)
	$(BENCH).diagnostics

bench-bug-costs: $(READY)
	$(BENCH).bug_costs

bench-self-play: $(READY)
	$(BIN)/python benchmarks/self_play.py

bench-workers: $(READY)
	$(BIN)/python benchmarks/workers.py --out benchmarks/workers.json $(ARGS)

bench-intervals: $(READY)
	$(BENCH).intervals > benchmarks/intervals.json

bench-oracle: $(READY)
	$(BENCH).oracle > benchmarks/oracle.json

bench-oracle-language: $(READY)
	$(BENCH).oracle_language > benchmarks/oracle_language.json

bench-oracle-files: $(READY)
	$(BENCH).oracle_files > benchmarks/oracle_files.json

bench-oracle-faults: $(READY)
	$(BENCH).oracle_faults --out benchmarks/oracle_faults.json

bench-oracle-scripts: $(READY)
	$(BENCH).oracle_scripts $(ARGS) > benchmarks/oracle_scripts.json

# The libraries are those of the audit.
bench-oracle-patches: .venv-audit/ready
	OMP_NUM_THREADS=1 PYTHONPATH=. .venv-audit/bin/python -m benchmarks.oracle_patches \
		functions/third functions/libraries > benchmarks/oracle_patches.json

bench-oracle-script-patches: $(READY)
	$(BENCH).oracle_patches scripts/fourth > benchmarks/oracle_script_patches.json

bench-probes: $(READY)
	$(BENCH).probes > benchmarks/probes.json

# RLlib pins its own Gymnasium, so comparisons with it run in an environment of their own.
.PHONY: audit audit-language audit-episode bench-episode

audit: .venv-audit/ready
	OMP_NUM_THREADS=1 PYTHONPATH=. .venv-audit/bin/python -m examples.audit.run
	$(MAKE) --no-print-directory audit-episode
	$(MAKE) --no-print-directory audit-language

# Offline, since TRL otherwise reports each trainer that is built to the Hugging Face Hub.
audit-language: .venv-audit-language/ready
	HF_HUB_OFFLINE=1 OMP_NUM_THREADS=1 PYTHONPATH=. .venv-audit-language/bin/python -m examples.audit.language

audit-episode: .venv-audit/ready
	.venv-audit/bin/python -m examples.audit.episode_differential $(ARGS)

bench-episode: .venv-audit/ready
	.venv-audit/bin/python -m benchmarks.episode --out benchmarks/episode.json

.venv-audit/ready: examples/audit/requirements.txt
	$(PYTHON) -m venv .venv-audit
	.venv-audit/bin/pip install -q $$(grep '^torch==' $<)
	.venv-audit/bin/pip install -q -r $<
	touch $@

.venv-audit-language/ready: examples/audit/requirements-language.txt
	$(PYTHON) -m venv --clear .venv-audit-language
	.venv-audit-language/bin/pip install -q --no-deps -r $<
	touch $@
