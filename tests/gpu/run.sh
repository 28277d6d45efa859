#!/bin/sh
# Run everything that needs a GPU, with no network, and print one table.
# Usage: tests/gpu/run.sh WHEELS PTB [OPTIONS OF check.py]
set -eu
python=${PYTHON:-python3} site=$(mktemp -d) wheels=$1
shift
trap 'rm -rf "$site"' EXIT
$python -m pip install --quiet --no-index --no-deps --no-compile --target "$site" "$wheels"/*.whl
# The tests go beside the wheel's files, so that nothing is imported from the source tree.
cp -r "$(dirname "$0")/.." "$site/tests"
cp "$(dirname "$0")/../../pyproject.toml" "$site"
PYTHONSAFEPATH=1 PYTHONPATH=$site $python -u -m tests.gpu.check "$@"
