#!/bin/sh
# Build what `run.sh` installs, for a Linux x86-64 machine that has NumPy, numba, CuPy, PyTorch and JAX.
# Usage: tests/gpu/wheels.sh FOLDER [THAT_MACHINE'S_PYTHON_VERSION]
set -eu
folder=$1 version=${2:-3.12} pip="${PYTHON:-python3} -m pip --quiet"
mkdir -p "$folder"
rm -f "$folder"/*.whl
$pip wheel --no-deps --wheel-dir "$folder" "$(dirname "$0")/../.."
$pip download --dest "$folder" --only-binary=:all: --python-version "$version" \
    --platform manylinux_2_28_x86_64 --platform manylinux_2_27_x86_64 --platform manylinux2014_x86_64 \
    "$folder"/nncore_nlp-*.whl pytest
rm -f "$folder"/numpy-*.whl "$folder"/numba-*.whl "$folder"/llvmlite-*.whl
