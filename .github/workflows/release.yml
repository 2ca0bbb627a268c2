name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  release:
    needs: ci
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
    env:
      RUSTUP_TOOLCHAIN: "1.100"
    steps:
      - uses: actions/checkout@v7
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: make package
      # The version in the file names makes this fail if the tag differs from Cargo.toml.
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/redis-sign-"${GITHUB_REF_NAME#v}"-*.tar.gz dist/SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
