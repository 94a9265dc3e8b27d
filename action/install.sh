#!/usr/bin/env bash
# Builds the action's own source, unless an earlier step has put rubber-duck on PATH.
set -euo pipefail

if command -v rubber-duck >/dev/null; then
    exit 0
fi
# Cargo reads settings from its working directory, which must not be the pull request's.
cd "$GITHUB_ACTION_PATH"
# An optimised build takes several times as long, and a run mostly waits for GitHub or the model.
cargo install --debug --locked --path . --root "$RUNNER_TEMP/rubber-duck"
echo "$RUNNER_TEMP/rubber-duck/bin" >>"$GITHUB_PATH"
