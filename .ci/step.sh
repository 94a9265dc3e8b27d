# shellcheck shell=bash

# Runs one command of a CI script, after saying how long the script has run.
step() {
    echo "== [${SECONDS} s] $*"
    "$@" </dev/null
}
