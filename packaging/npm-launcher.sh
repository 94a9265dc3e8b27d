#!/bin/sh
# The command of the npm package: it finds this platform's package as Node.js would, and becomes
# its binary. So signals and exit codes are the binary's own, and no Node.js has to start.

case $(uname -s) in
Linux) os=linux ;;
Darwin) os=darwin ;;
*)
    echo "rubber-duck: only Linux and macOS are supported; on Windows, use WSL" >&2
    exit 2
    ;;
esac

# The package is for the processor that npm saw, which under Rosetta is not the machine's.
case $(uname -m) in
x86_64) cpus="x64 arm64" ;;
*) cpus="arm64 x64" ;;
esac

directory=$(readlink -f "$0")
while [ -n "$directory" ]; do
    directory=${directory%/*}
    for cpu in $cpus; do
        binary=$directory/node_modules/rubber-duck-review-$os-$cpu/bin/rubber-duck
        if [ -x "$binary" ]; then
            exec "$binary" "$@"
        fi
    done
done

echo "rubber-duck: the npm package with the binary, rubber-duck-review-$os-${cpus% *}, is missing" >&2
echo "hint: install rubber-duck-review again, with its optional dependencies" >&2
exit 2
