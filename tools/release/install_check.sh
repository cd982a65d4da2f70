#!/usr/bin/env bash
# Installs the committed code from a wheel and from git, without and then with the extras, and
# trains with each outside the checkout. The light package then predicts with the last export.
# Usage: tools/release/install_check.sh python3.11 python3.13
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git clone --quiet "$checkout" clone
"$checkout/.venv/bin/python" -m build --wheel --outdir dist clone >/dev/null
for python in "$@"; do
  "$python" -m venv --clear env
  for extra in "" "[pretrained,tables,tflite,server,remote,dask]"; do
    for source in "file://$scratch/$(echo dist/*.whl)" "git+file://localhost$checkout"; do
      echo "== $python, dela_tf$extra @ $source"
      env/bin/pip install --quiet --no-compile "dela_tf$extra @ $source"
      env/bin/dela train clone/examples/more_tickets.csv --label-list tags --epochs 2 \
        ${extra:+--encoder default} --out run --overwrite
      env/bin/dela explain run --out report.html
      env/bin/pip uninstall --quiet --yes dela_tf
    done
    env/bin/pip install --quiet --no-deps dist/*.whl
    env/bin/dela export run --to models
    [ -z "$extra" ] || env/bin/dela export run --to model.tflite --quantize dynamic
    [ -z "$extra" ] || env/bin/dela predict model.tflite clone/examples/tickets.csv --out "shards-${python##*/}/"
    env/bin/pip uninstall --quiet --yes dela_tf
  done
  echo "== $python, the light package"
  "$python" -m venv --clear light
  light/bin/pip install --quiet --no-compile ./clone/export/lite
  light/bin/python -c "import importlib.util, dela_tf.server.app; assert not importlib.util.find_spec('tensorflow')"
  light/bin/dela predict model.tflite clone/examples/tickets.csv --out tagged.csv
done
