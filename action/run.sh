#!/usr/bin/env bash
# Checks the pull request that action.yml describes. It is never checked out, and runs only in our sandbox.
set -euo pipefail

# Only `token` is for GitHub, and only the commands below get it.
readonly token=$DUCK_TOKEN
unset DUCK_TOKEN

refuse() {
    echo "::error title=rubber-duck::$1"
    exit 2
}

# actions/checkout leaves its token in the settings of each repository that it fetches.
has_persisted_token() {
    local git_dir
    while IFS= read -r -d '' git_dir; do
        if git --git-dir="$git_dir" config --get-regexp '^http\..*extraheader$' &>/dev/null; then
            return 0
        fi
    done < <(find "$GITHUB_WORKSPACE" -name .git -prune -print0)
    return 1
}

check_receipts() {
    local login from=()
    login=$(printf 'x-access-token:%s' "$token" | base64 | tr -d '\n')
    export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.$GITHUB_SERVER_URL/.extraheader
    export GIT_CONFIG_VALUE_0="Authorization: Basic $login"
    # The gate compares ids, so commits and trees are all that it needs.
    git init --quiet
    git remote add origin "$DUCK_BASE_URL"
    git fetch --quiet --no-tags --filter=blob:none origin \
        "+refs/heads/$DUCK_BASE:refs/remotes/origin/$DUCK_BASE" "$DUCK_HEAD"
    git update-ref --no-deref HEAD "$DUCK_HEAD"
    if [[ -n $DUCK_HEAD_URL && $DUCK_HEAD_URL != "$DUCK_BASE_URL" ]]; then
        from=("--from=$DUCK_HEAD_URL")
    fi
    rubber-duck gate "--base=origin/$DUCK_BASE" --receipts --format github ${from[@]+"${from[@]}"}
}

review() {
    # With a token of its own, even a useless one, copilot is given no other.
    export GH_TOKEN=$token GH_ENTERPRISE_TOKEN=$token COPILOT_GITHUB_TOKEN=${COPILOT_GITHUB_TOKEN:-none}
    rubber-duck double-check "$DUCK_PULL" --no-fix --dry-run=auto --format github \
        ${DUCK_REVIEWER:+"--reviewer=$DUCK_REVIEWER"} \
        ${DUCK_MODEL:+"--model=$DUCK_MODEL"} \
        ${DUCK_EFFORT:+"--effort=$DUCK_EFFORT"}
}

if [[ $DUCK_MODE != receipts && $DUCK_MODE != review ]]; then
    refuse "Set the input mode to receipts or review."
fi
if [[ -z $DUCK_PULL ]]; then
    refuse "This event has no pull request. Run the step on pull_request or pull_request_target."
fi
if [[ $DUCK_MODE == review ]] && has_persisted_token; then
    refuse "A checkout holds a token, which a model could read. Remove actions/checkout, or give it persist-credentials: false."
fi

work=$(mktemp -d "$RUNNER_TEMP/rubber-duck-XXXXXX")
mkdir "$work/run"
cd "$work/run"

# The log quotes the pull request, whose text the runner must not take for commands. Only the
# annotations are printed where it would.
resume=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$resume"
set +e
(
    set -e
    if [[ $DUCK_MODE == review ]]; then review; else check_receipts; fi >"$work/annotations"
) 2>&1
status=$?
echo "::$resume::"
cat "$work/annotations"
exit "$status"
