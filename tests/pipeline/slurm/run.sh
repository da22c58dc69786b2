#!/usr/bin/env bash
# Runs the quick tests on a single-node SLURM with no accounting. Usage: run.sh PYTHON [PYTEST OPTIONS]
here=$(dirname "$(realpath "$0")")
exec "$here/with-slurm.sh" "$1" -m pytest "$here/quick.py" "${@:2}"
