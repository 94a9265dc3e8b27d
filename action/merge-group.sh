# shellcheck shell=bash
# The part of run.sh for a merge queue. It calls no model.
#
# The queue stacks its pull requests on the base branch, and gives each a branch that ends with it, such as
# gh-readonly-queue/main/pr-7-ID. A queue can be set to merge the whole stack once its top has passed. So a
# group passes only if every pull request in it does, and if it holds nothing else.

shut_queue() {
    echo "::error title=rubber-duck::$1"
    exit 4
}

# Prints the number of the pull request whose queue branch is $1, or nothing.
number_in() {
    if [[ $1 =~ /pr-([0-9]+)-[0-9a-f]+$ ]]; then
        echo "${BASH_REMATCH[1]}"
    fi
}

# Prints what GitHub says of the pull request $1 at the jq path $2.
pull_field() {
    GH_HOST=${GITHUB_SERVER_URL#*://} with_token gh api "repos/$GITHUB_REPOSITORY/pulls/$1" --jq "$2"
}

check_merge_group() {
    local base=${DUCK_GROUP_BASE#refs/heads/} branches commits commit number ahead before
    init_repository "$DUCK_GROUP_URL"
    # The list comes before the fetch, since a pull request that is merged meanwhile loses its branch.
    branches=$(git ls-remote origin "refs/heads/gh-readonly-queue/$base/pr-*")
    fetch_base "$base" "$DUCK_GROUP_HEAD"
    commits=$(git rev-list --first-parent --reverse "refs/remotes/origin/$base..$DUCK_GROUP_HEAD" --)
    number=$(number_in "$DUCK_GROUP_REF")
    if [[ -z $commits || -z $number ]]; then
        shut_queue "This merge group names no pull request that is still to be merged."
    fi

    before=$(git rev-parse --verify "${commits%%$'\n'*}^")
    for commit in $commits; do
        ahead=$(number_in "$(awk -v id="$commit" '$1 == id { print $2; exit }' <<<"$branches")")
        if [[ $commit != "$DUCK_GROUP_HEAD" && -n $ahead ]]; then
            check_unless_merged "$base" "$ahead" "$before" "$commit"
            before=$commit
        fi
    done
    check_queued "$base" "$number" "$before" "$DUCK_GROUP_HEAD"
}

# As check_queued, for a pull request ahead in the queue. If that is merged while we look, it is closed, and
# so has no verdict to give. It then is part of the base, and holds nothing up.
check_unless_merged() {
    local base=$1 after=$4 annotations status
    set +e
    annotations=$(
        set -e
        check_queued "$@"
    )
    status=$?
    set -e
    if [[ $status != 0 ]]; then
        fetch_base "$base"
        if git merge-base --is-ancestor "$after" "refs/remotes/origin/$base"; then
            return 0
        fi
    fi
    echo "$annotations"
    return "$status"
}

# Checks the pull request $2, whose base branch is $1. The queue has put it on the commit $3, and got $4.
check_queued() {
    local base=$1 number=$2 before=$3 after=$4 head tree found
    echo "Checking #$number of the merge group" >&2
    fetch_base "$base" "+refs/pull/$number/head:refs/pull/$number/head"
    head=$(git rev-parse --verify "refs/pull/$number/head")
    # The review saw the change from where it left the base. If it shares a commit with one ahead, the merge
    # starts later, and could bring a revert of that commit which no review has seen.
    if [[ $(git merge-base --all "$before" "$head") != "$(git merge-base --all "refs/remotes/origin/$base" "$head")" ]]; then
        shut_queue "#$number shares commits with a pull request ahead of it. Once that is merged, run the job of #$number again, and add it to the queue."
    fi
    # A merge, a squash and a rebase all give this tree.
    if ! tree=$(git merge-tree --write-tree "$before" "$head") || [[ $tree != "$(git rev-parse "$after^{tree}")" ]]; then
        shut_queue "The merge group does not hold just what #$number holds now. Add that to the queue again; if this stays, rebase it first."
    fi

    if [[ $DUCK_MODE == receipts ]]; then
        # Only a fork's receipts need this, so a token that may not read pull requests can go on.
        if ! found=$(pull_field "$number" '.head.repo.clone_url // ""'); then
            echo "If #$number is from a fork, its receipts are found only with the permission pull-requests: read." >&2
            found=
        fi
        check_receipts "$base" "$head" "$found"
    else
        if ! found=$(pull_field "$number" .base.ref); then
            shut_queue "GitHub does not say which base #$number has. See to the token's access to pull requests, and add it to the queue again."
        elif [[ $found != "$base" ]]; then
            shut_queue "#$number has another base branch by now, so its verdict is for another change."
        fi
        with_token rubber-duck double-check "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/pull/$number" \
            "--verdict-of=$head" --format github
    fi
}
