name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          # The released versions are built from the history.
          fetch-depth: 0
      - uses: mamba-org/setup-micromamba@v2
      # Lint, fuzzing, packaging, and every test on PostgreSQL 15, 16, 17 and 18.
      - run: bash .ci/run
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: test-results
          path: |
            build/ci
            build/distcheck
            build/fuzz
            build/test
