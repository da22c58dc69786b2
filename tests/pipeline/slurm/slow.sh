#!/usr/bin/env bash
# Runs the slow tests on a single-node SLURM with an accounting database. Usage: slow.sh PYTHON [PYTEST OPTIONS]
here=$(dirname "$(realpath "$0")")
exec "$here/with-slurm.sh" --accounting "$1" -m pytest "$here/slow.py" "${@:2}"
