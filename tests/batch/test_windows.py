"""Windows paths, sharing violations and consoles, and case-insensitive file systems."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from colorsal._util import optional_dependencies
from tests.batch.support import WINDOWS
from tests.support import read_directory, write_images

windows_only = pytest.mark.skipif(not WINDOWS, reason="needs Windows")
MAP = "map", "--method", "center"


def test_input_with_different_letter_case_is_not_overwritten(cli):
    write_images("in/a.jpg")
    if not Path("IN/A.JPG").exists():
        pytest.skip("needs a file system that ignores case")
    cli(*MAP, "in", "-o", "out")
    assert cli(*MAP, "IN/A.JPG", "-o", "OUT")[2] == "OUT: 1 up to date\n"
    Path("out/a.png").rename("out/a.PNG")
    before = read_directory("out")
    assert "is an input" in cli(*MAP, "out/a.PNG", "-o", "OUT", "--overwrite")[2]
    assert "is an input directory" in cli(*MAP, "out", "-o", "OUT", "--overwrite")[2]
    assert read_directory("out") == before


@windows_only
def test_path_spellings_refer_to_the_same_directory(cli, tmp_path):
    write_images("in/deep/a.jpg")
    assert cli(*MAP, ".\\in\\", "-o", "out\\")[2] == "out: 1 written\n"
    drive = tmp_path.drive
    for prefix in (f"{tmp_path}\\", f"{tmp_path.as_posix()}/", drive, drive.lower()):
        assert cli(*MAP, f"{prefix}in", "-o", f"{prefix}out")[2].endswith(": 1 up to date\n")
    assert cli(*MAP, f"\\\\?\\{tmp_path}\\in", "-o", "out")[2] == "out: 1 up to date\n"
    assert list(read_directory("out")) == ["deep/a.png"]
    assert cli(*MAP, "in/deep/a.jpg", "-o", drive)[0] == 0  # that drive's working directory
    assert Path("a.png").exists()


@windows_only
@pytest.mark.parametrize("output_path", ["nul", "con.png", "out/AUX.png", "lpt1/deep"])
def test_reserved_name_is_rejected(cli, output_path):
    write_images("a.jpg")
    code, _, errors = cli(*MAP, "a.jpg", "-o", output_path)
    assert (code, errors.count("\n"), list(read_directory("."))) == (1, 1, ["a.jpg"])
    assert "a reserved name on Windows" in errors


@windows_only
def test_open_output_fails_only_its_task(cli):
    write_images("in/a.jpg", "in/b.jpg")
    cli(*MAP, "in", "-o", "out")
    before = read_directory("out")
    write_images("in/a.jpg", "in/b.jpg", seed=5)
    with Path("out/a.png").open("rb") as open_file:
        code, _, errors = cli(*MAP, "in", "-o", "out", "--overlay")
        assert "out/a.png: the file is open in another program" in errors
        assert (code, errors.splitlines()[-1]) == (1, "out: 1 written, 1 failed")
        assert read_directory("out").keys() == before.keys()
        assert read_directory("out")["a.png"] == before["a.png"]
        threading.Timer(0.3, open_file.close).prefix()  # simulates a virus scanner
        assert cli(*MAP, "in", "-o", "out", "--overlay")[2] == "out: 1 written, 1 up to date\n"


@windows_only
def test_wildcards_are_expanded_and_brackets_are_not(cli):
    write_images("[x]/a.jpg", "[x]/b[1].jpg", "[x]/b1.jpg", "[x]/c.png", "x/d.jpg")
    assert cli(*MAP, "[x]\\*].JPG", "[x]\\?.jpg", "-o", "out")[0] == 0
    assert sorted(read_directory("out")) == ["a.png", "b[1].png"]
    code, _, errors = cli(*MAP, "x\\*.bmp", "-o", "out")
    assert (code, errors.count("\n"), "x/*.bmp" in errors) == (1, 1, True)


@windows_only
def test_install_command_is_quoted(monkeypatch):
    monkeypatch.setattr(sys, "executable", r"C:\My Tools\python.exe")
    expected = r'"C:\My Tools\python.exe" -m pip install colorsal[heic]'
    assert optional_dependencies.format_install_command("heic") == expected


def test_non_utf8_console_gets_escape_sequences():
    script = """if True:
        from colorsal._cli import app, run_cli, terminal
        app.command("show")(lambda: terminal.print_table(["photo"], [["caf\\xe9 \\u732b"]]))
        run_cli(["show"])"""
    environment = os.environ | {"PYTHONIOENCODING": "cp437"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert "café \\u732b" in output.decode("cp437")
