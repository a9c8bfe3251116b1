"""Platform-specific helpers for symbolic links and interrupt signals."""

import ctypes
import errno
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

WINDOWS = sys.platform == "win32"
NOT_FOUND = ctypes.FormatError(2).rstrip(". ") if WINDOWS else os.strerror(errno.ENOENT)

# Windows sends Ctrl-C to all processes of a console, and the sender must be attached to it.
_SEND_CTRL_C = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
assert kernel.SetConsoleCtrlHandler(None, True) and kernel.GenerateConsoleCtrlEvent(0, 0)
"""


def create_symlink(path, target):
    with suppress(OSError):  # Windows requires a privilege, and Wine creates no link
        Path(path).symlink_to(Path(target), Path(path).parent.joinpath(target).is_dir())
    if not Path(path).is_symlink():
        pytest.skip("needs symbolic links")


def _create_process_group():
    os.setpgrp()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits SIG_IGN


def get_process_group_options():
    """Return the `Popen` options that start a separate process group or console."""
    if WINDOWS:
        return {"creationflags": subprocess.CREATE_NO_WINDOW}
    return {"preexec_fn": _create_process_group}


def send_interrupt(process):
    if WINDOWS:
        subprocess.run([sys.executable, "-c", _SEND_CTRL_C, str(process.pid)], check=True)
    else:
        os.killpg(process.pid, signal.SIGINT)
