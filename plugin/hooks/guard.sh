#!/bin/sh
# Claude Code blocks a command on exit 2, which rubber-duck gives for a usage error. So only its
# "no", exit 3, blocks: a missing or older rubber-duck must not stop every shell command.
why=$(rubber-duck guard 2>&1)
if [ $? -eq 3 ]; then
    printf '%s\n' "$why" >&2
    exit 2
fi
