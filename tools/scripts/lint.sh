#!/bin/sh
# lint.sh BUILD JOBS: runs every formatter and analyser, from the top of the source tree.
# BUILD is a finished build with clang, tests included. A failure does not stop the later checks.
set -eu
build=$1
jobs=$2
failed=

sources() {
    for folder in .ci bench examples include src tests tools; do
        if [ -d $folder ]; then
            find $folder -name __pycache__ -prune -o -type f \( "$@" \) -print
        fi
    done
}

# scripts SUFFIX INTERPRETER: by name, or by first line.
scripts() {
    sources -name "*.$1"
    sources ! -name '*.*' | while read -r file; do
        if head -n 1 "$file" | grep -Eq "^#!.*[/ ]$2\$"; then
            echo "$file"
        fi
    done
}

echo "clang-format"
sources -name '*.[ch]' -o -name '*.cpp' -o -name '*.cu' | xargs -r clang-format --dry-run --Werror ||
    failed="$failed clang-format"

echo "shape"
python3 tools/scripts/shape.py || failed="$failed shape"

echo "shellcheck"
scripts sh '(ba)?sh' | xargs -r shellcheck || failed="$failed shellcheck"

echo "mypy"
{ scripts py python3 && echo setup.py; } | grep -v '^tests/' |
    xargs -r mypy --strict --scripts-are-modules --cache-dir "$build/mypy" || failed="$failed mypy"

# It compares the extension's stubs with the extension, and keeps a cache in the current folder.
echo "stubtest"
(cd "$build/lib/farside/python" && PYTHONPATH=. PYTHONDONTWRITEBYTECODE=1 stubtest farside._native) ||
    failed="$failed stubtest"

# The extra arguments serve programs that tests compile for themselves, and quiet clang's tally.
# With its default budget of 225,000 steps for each function, the analyser takes three times as long.
echo "clang-tidy"
sources -name '*.c' -o -name '*.cpp' |
    xargs -r -n 1 -P "$jobs" clang-tidy --quiet -p "$build" --extra-arg=-fno-caret-diagnostics \
        --extra-arg=-Xclang --extra-arg=-analyzer-config \
        --extra-arg=-Xclang --extra-arg=max-nodes=40000 \
        --extra-arg="-I$PWD/include" --extra-arg="-I$PWD/tests" || failed="$failed clang-tidy"

if [ -n "$failed" ]; then
    echo "Lint failed:$failed" >&2
    exit 1
fi
echo "Lint passed"
