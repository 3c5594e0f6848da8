name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

env:
  GH_REPO: ${{ github.repository }}

jobs:
  draft:
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}

  build:
    needs: draft
    strategy:
      fail-fast: false
      matrix:
        # The oldest systems, so that the binaries run on the most.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15]
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: write
    env:
      RUSTUP_TOOLCHAIN: 1.95.0
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo build --locked --profile dist
      - run: target/dist/actiond demo
      - if: runner.os == 'Linux'
        run: |
          packaging/build target/dist/actiond packages
          packaging/image target/dist/actiond "packages/actiond-${GITHUB_REF_NAME#v}-$(uname -m)-image.tar"
      - if: runner.os == 'macOS'
        run: |
          mkdir packages
          tar -czf "packages/actiond-${GITHUB_REF_NAME#v}-$(uname -m)-macos.tar.gz" LICENSE -C target/dist actiond
      - run: gh release upload "$GITHUB_REF_NAME" packages/*
        env:
          GH_TOKEN: ${{ github.token }}
