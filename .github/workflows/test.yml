name: Test

"on":
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # Together with the job below, these are the parts of .ci/run.
  test:
    strategy:
      fail-fast: false
      matrix:
        target: [lint, pytest, pytest-slow, molecule-slow]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          # One test builds a site with an earlier release, which it takes from the history.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      # The bare-metal tests boot machines with systemd-nspawn, which takes root.
      # As root, make installs that program and the Debian keyring that their image needs.
      - run: sudo --preserve-env=CI env "PATH=$PATH" make ${{ matrix.target }}

  sanity:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make sanity SANITY=
