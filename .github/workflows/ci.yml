name: CI
on: [push, pull_request]
jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        include:
          - { stack: oldest-python, python: "3.11" }
          - { stack: colab, python: "3.13" }
          - { stack: newest, python: "3.13" }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: bash .ci/run
        env:
          STACKS: ${{ matrix.stack }}
