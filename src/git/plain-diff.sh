#!/bin/sh
# Stands in for git on a reviewer's PATH, and keeps configured diff programs out of its output.
state=options
for word do
    shift
    set -- "$@" "$word"
    case $state:$word in
    options:-c | options:-C | options:--git-dir | options:--work-tree) state=value ;;
    options:-*) ;;
    options:diff | options:show | options:log)
        state=arguments
        set -- "$@" --no-ext-diff --no-textconv
        ;;
    options:*) state=arguments ;;
    value:*) state=options ;;
    esac
done
# The real one is named here by its full path when this file is written.
exec git "$@"
