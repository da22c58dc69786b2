"""Errors that apply to several commands."""

import ctypes
import os
import subprocess
import sys

import pytest
from helpers import TINY_STUDY, run_itedist, write_study

PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1


def enforce_permissions():
    """Make file permissions apply to the next program, even if root runs it."""
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0)


@pytest.mark.parametrize("arguments", ["run study.yaml", "report results/tiny", "clean study.yaml --yes"])
def test_read_only_results_directory_gives_one_line_error(tmp_path, arguments):
    write_study(tmp_path, TINY_STUDY)
    (tmp_path / "results/tiny/store").mkdir(parents=True)
    (tmp_path / "results/tiny/store/manifest.json").write_text('{"format_version": 2, "study": {}, "cells": []}')
    (tmp_path / "results/tiny").chmod(0o555)
    output = run_itedist(tmp_path, *arguments.split(), succeeds=False, preexec_fn=enforce_permissions)
    assert output == "Error: results/tiny: the directory is read-only; make it writable, or work in a copy\n"


@pytest.mark.parametrize("arguments", ["run", "status", "report results", "clean default", "verify results", "plan"])
def test_command_without_fcntl_works_or_suggests_wsl(tmp_path, arguments):
    code = "import sys; sys.modules['fcntl'] = None; from itedist.cli.main import app; app()"
    command = [sys.executable, "-c", code, *arguments.split()]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    name = arguments.split()[0]
    expected_errors = {
        "plan": "",
        "verify": "Error: results: contains no itedist results; pass a directory such as results/default\n",
    }
    assert process.stderr == expected_errors.get(
        name, f"Error: `itedist {name}` needs Linux or macOS: on Windows, use WSL\n"
    )
