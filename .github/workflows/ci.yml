name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      RUSTUP_TOOLCHAIN: "1.100"
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - uses: actions/setup-go@v7
        with:
          go-version: "1.27"
          cache-dependency-path: examples/go/go.sum
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - uses: actions/setup-java@v6
        with:
          distribution: temurin
          java-version: 25
      - name: Install Maven
        env:
          VERSION: 3.10.3
        run: |
          mvn --quiet --batch-mode dependency:unpack -DoutputDirectory="$RUNNER_TEMP" \
            -Dartifact="org.apache.maven:apache-maven:$VERSION:tar.gz:bin"
          echo "$RUNNER_TEMP/apache-maven-$VERSION/bin" >>"$GITHUB_PATH"
      - uses: mamba-org/setup-micromamba@v3
      - run: .ci/run
