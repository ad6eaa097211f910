name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  with-hermes:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: scripts/check
      - run: scripts/test

  # Hermes 0.19.0 does not install on 3.14, which later releases run on.
  without-hermes:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14"
      - run: python -m pip install -r requirements-test.txt
      - run: python -m pytest tests/ -q -n auto -m "not hermes"
