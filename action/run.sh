#!/usr/bin/env bash
# Checks the pull request or the merge group that action.yml describes. It is never checked out, and runs
# only in our sandbox.
set -euo pipefail
# shellcheck source=action/merge-group.sh
source "$(dirname "${BASH_SOURCE[0]}")/merge-group.sh"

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

# Makes the current directory a repository whose origin is the URL $1.
init_repository() {
    local login
    login=$(printf 'x-access-token:%s' "$token" | base64 | tr -d '\n')
    export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.$GITHUB_SERVER_URL/.extraheader
    export GIT_CONFIG_VALUE_0="Authorization: Basic $login"
    git init --quiet
    git remote add origin "$1"
}

# Fetches the branch $1 and whatever else is named. The gate compares ids, so it needs no file's content.
fetch_base() {
    git fetch --quiet --no-tags --filter=blob:none origin "+refs/heads/$1:refs/remotes/origin/$1" "${@:2}"
}

# Checks the receipts of the commit $2 against the branch $1. $3 is the URL of the repository that it is from.
check_receipts() {
    local base=$1 head=$2 head_url=$3 from=()
    git update-ref --no-deref HEAD "$head"
    if [[ -n $head_url && $head_url != "$(git config remote.origin.url)" ]]; then
        from=("--from=$head_url")
    fi
    rubber-duck gate "--base=origin/$base" --receipts --format github ${from[@]+"${from[@]}"}
}

with_token() {
    # With a token of its own, even a useless one, copilot is given no other.
    GH_TOKEN=$token GH_ENTERPRISE_TOKEN=$token COPILOT_GITHUB_TOKEN=${COPILOT_GITHUB_TOKEN:-none} "$@"
}

review() {
    local flags status=0
    if [[ ${GITHUB_RUN_ATTEMPT:-1} != 1 || -n $DUCK_FORMER_BASE ]]; then
        # Somebody has run the job again, or the pull request has another base.
        flags=(--dry-run=auto)
    elif [[ $DUCK_EVENT_ACTION == edited || $DUCK_EVENT_ACTION == reopened ]]; then
        # A read-only token stores no verdict, so with a dry run each of these would buy a new one.
        flags=(--repeat)
    else
        flags=(--repeat --dry-run=auto)
    fi
    with_token rubber-duck double-check "$DUCK_PULL" --no-fix --no-draft --format github "${flags[@]}" \
        ${DUCK_REVIEWER:+"--reviewer=$DUCK_REVIEWER"} \
        ${DUCK_MODEL:+"--model=$DUCK_MODEL"} \
        ${DUCK_EFFORT:+"--effort=$DUCK_EFFORT"} || status=$?
    if [[ $status != 0 ]]; then
        echo "For a new review of a pull request that is no draft, push a change to it, or have a maintainer run this job again." >&2
    fi
    return "$status"
}

check() {
    if [[ -n $DUCK_GROUP_HEAD ]]; then
        check_merge_group
    elif [[ $DUCK_MODE == review ]]; then
        review
    else
        init_repository "$DUCK_BASE_URL"
        fetch_base "$DUCK_BASE" "$DUCK_HEAD"
        check_receipts "$DUCK_BASE" "$DUCK_HEAD" "$DUCK_HEAD_URL"
    fi
}

if [[ $DUCK_MODE != receipts && $DUCK_MODE != review ]]; then
    refuse "Set the input mode to receipts or review."
fi
if [[ -z $DUCK_PULL && -z $DUCK_GROUP_HEAD ]]; then
    refuse "This event has no pull request. Run the step on pull_request, pull_request_target or merge_group."
fi
if [[ $DUCK_MODE == review && -z $DUCK_GROUP_HEAD ]] && has_persisted_token; then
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
    check >"$work/annotations"
) 2>&1
status=$?
echo "::$resume::"
cat "$work/annotations"
exit "$status"
