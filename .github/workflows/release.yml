name: Release

on:
  push:
    tags: ["v*"]
  # Builds and tries the files, and publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Compare the tag with the version
        if: github.event_name == 'push'
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: packaging/build
      - name: Review with each of the files
        run: .ci/install archive uv pipx npm npm_project pre_commit
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write
      # PyPI and npm trust this workflow, so no token is stored.
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: built
      - name: Gather the files
        # Each runner has built the main npm package, and the last copy stays with its checksum.
        run: |
          mkdir dist wheels
          for runner in built/*; do cp "$runner"/* dist; done
          cp dist/*.whl wheels
          cd dist && sha256sum --check ./*.sha256
      - name: GitHub
        run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
      - name: PyPI
        uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: wheels
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - name: npm
        # The main package goes last, since it depends on the others.
        run: |
          for package in dist/rubber-duck-review-[a-z]*.tgz dist/rubber-duck-review-[0-9]*.tgz; do
            npm publish "./$package"
          done
