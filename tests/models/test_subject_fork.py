import subprocess
import sys

import pytest

SCRIPT = """
import os, signal, threading
import colorsal
from colorsal._models import runtime
from colorsal.data import SAMPLE_PHOTO

load_started, fork_finished = threading.Event(), threading.Event()
create_session = runtime.create_session

def load_after_fork(*arguments):
    load_started.set()
    fork_finished.wait()
    return create_session(*arguments)

runtime.create_session = load_after_fork
thread = threading.Thread(target=colorsal.saliency, args=(SAMPLE_PHOTO, "subject:size=96"))
thread.start()
load_started.wait()
if os.fork() == 0:
    signal.alarm(20)
    runtime.create_session = create_session
    colorsal.saliency(SAMPLE_PHOTO, "subject:size=96")
    os._exit(0)
fork_finished.set()
thread.join()
raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="requires os.fork")
def test_child_loads_session_after_fork_during_load():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True, timeout=60)
