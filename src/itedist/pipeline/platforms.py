"""The platforms on which studies can run."""

import importlib.util

from itedist.exceptions import InputError, exit_on_error


def check_platform(command: str) -> None:
    """Exit with a one-line error if the module `fcntl` is missing, as on Windows. A study's locks need it."""
    with exit_on_error():
        if not importlib.util.find_spec("fcntl"):
            raise InputError(f"{command} needs Linux or macOS: on Windows, use WSL")
