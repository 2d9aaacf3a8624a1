#!/usr/bin/env bash
# run.sh BUILD [PYTEST_ARGUMENT...]: makes a wheel around the libraries of that build, so that they
# are not compiled again, installs it outside the checkout, and tests it.
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
build=$(realpath "$1")
python=${PYTHON:-$root/.venv/torch/bin/python}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install "$build" --prefix "$scratch/prefix" >/dev/null
pip=("$python" -m pip --quiet --disable-pip-version-check)
"${pip[@]}" wheel "$root" --no-deps --no-build-isolation --wheel-dir "$scratch" \
    -Ccmake.define.FFK_PREFIX="$scratch/prefix"
"${pip[@]}" install "$scratch"/ffk-*.whl --no-deps --root-user-action ignore --target "$scratch/site"
rm -r "$scratch/prefix"

cd "$scratch"
PATH=$scratch/site/bin:$PATH PYTHONPATH=$scratch/site \
    "$python" -m pytest --quiet -rs -p no:cacheprovider "$root/tests/package" "${@:2}"
