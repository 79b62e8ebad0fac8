name: Set up
description: Build the Makefile's .venv, with a CPU build of torch.

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        cache: pip
        cache-dependency-path: requirements.txt
    # PyPI's torch brings gigabytes of CUDA libraries, too much for a hosted runner's disk. The CPU build
    # satisfies the same pin, so make keeps it. Everything else comes from PyPI.
    - name: Install
      shell: bash
      run: |
        python3 -m venv .venv
        .venv/bin/pip install -q --no-deps --index-url https://download.pytorch.org/whl/cpu \
          "$(grep '^torch==' requirements.txt)"
        make .venv/ready
