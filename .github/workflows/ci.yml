name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: make lint

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: make test

  shard:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false # so that one run reports every survivor
      matrix:
        shard: [1, 2, 3, 4, 5, 6]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      # Two workers would take 13 GB of a runner's 16.
      - name: Run this shard of the mutants
        env:
          PART: ${{ matrix.shard }}/${{ strategy.job-total }}
        run: make mutate SHARD="$PART" WORKERS=1
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: build/mutation/shard-*.json
          if-no-files-found: error
          overwrite: true # a job may be run again
          retention-days: 7

  # Require this job in branch protection. It always runs, because a skipped job would count as passed.
  gate:
    needs: shard
    if: ${{ always() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          path: build/mutation
          merge-multiple: true
      # This fails if a mutant survived, or if a shard is missing or comes from other code.
      - run: make mutate-merge
      - name: Fail if a shard's job did not succeed
        if: ${{ needs.shard.result != 'success' }}
        run: exit 1
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: mutation-report
          path: build/mutation/report.*
          if-no-files-found: ignore
          overwrite: true
          retention-days: 14
