#!/usr/bin/env bash
# Installs the committed code from a wheel and from git, and runs `dela demo` outside the checkout.
# Usage: tools/install_check.sh python3.11 python3.13
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git clone --quiet "$checkout" clone
"$checkout/.venv/bin/python" -m build --wheel --outdir dist clone >/dev/null
for python in "$@"; do
  "$python" -m venv --clear env
  for source in dist/*.whl "git+file://$checkout"; do
    echo "== $python, $source"
    env/bin/pip install --quiet --no-compile "$source"
    env/bin/dela demo
    env/bin/pip uninstall --quiet --yes dela_tf
  done
done
