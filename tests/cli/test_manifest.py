"""The overwrite policy of the commands that record their outputs in a manifest."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from colorsal._image import writing
from colorsal._outputs import manifest
from colorsal._outputs.manifest import Origin
from colorsal._outputs.overwrite_policy import claim_outputs
from colorsal._util import files
from tests.evaluation.conftest import build_objects
from tests.support import make_blobs, read_directory, write_image

A, B = Origin("A", "/a", "1"), Origin("B", "/b", "2")


def write_text(path, text):
    with files.open_atomic_writer(path) as file:
        file.write(text.encode())


def run_command(
    directory, command="evaluate", origins=(A,), text="original", interrupt=False, **options
):
    with claim_outputs(directory, command, ["x.txt", "in/y.txt"], origins=origins, **options):
        write_text(directory / "x.txt", text)
        if interrupt:
            raise KeyboardInterrupt
        write_text(directory / "in/y.txt", text)


def read_visible_files(directory):
    return {
        name: data for name, data in read_directory(directory).items() if not name.startswith(".")
    }


@pytest.mark.parametrize(
    "origins", [[A], [Origin("C", "/c", "1")], [A._replace(content_hash="3")], [B, A]]
)
def test_rerun_with_moved_changed_or_additional_inputs_replaces_outputs(tmp_path, origins):
    run_command(tmp_path)
    run_command(tmp_path, origins=origins, text="renewed")
    assert set(read_visible_files(tmp_path).values()) == {b"renewed"}


@pytest.mark.parametrize(("command", "origin"), [("evaluate", B), ("study color", A)])
def test_outputs_of_another_job_require_overwrite(tmp_path, command, origin):
    run_command(tmp_path)
    before = read_directory(tmp_path)
    with pytest.raises(ValueError, match=f"`evaluate A`, and `{command} {origin.label}`"):
        run_command(tmp_path, command, [origin])
    assert read_directory(tmp_path) == before
    with pytest.raises(KeyboardInterrupt):
        run_command(tmp_path, command, [origin], "another", interrupt=True, overwrite=True)
    assert (tmp_path / "in/y.txt").read_text() == "original"
    with pytest.raises(ValueError, match=r"y\.txt is an output of `evaluate A`"):
        run_command(tmp_path, command, [origin])


def test_modified_and_foreign_files_require_overwrite_and_inputs_are_never_replaced(tmp_path):
    run_command(tmp_path)
    with pytest.raises(ValueError, match=r"x\.txt is an input"):
        run_command(tmp_path, overwrite=True, inputs=[tmp_path / "in/../x.txt"])
    (tmp_path / "x.txt").write_text("edited")
    with pytest.raises(ValueError, match=r"x\.txt was modified after"):
        run_command(tmp_path)
    run_command(tmp_path, overwrite=True)
    (tmp_path / manifest.FILE_NAME).write_text("{")
    with pytest.raises(ValueError, match=r"x\.txt was not written by colorsal"):
        run_command(tmp_path)
    run_command(tmp_path, text="replaced", overwrite=True)
    assert set(read_visible_files(tmp_path).values()) == {b"replaced"}


def test_file_modified_during_a_run_is_kept(tmp_path):
    run_command(tmp_path)
    with claim_outputs(tmp_path, "evaluate", ["x.txt"], origins=[A]):
        (tmp_path / "x.txt").write_text("edited")
        with pytest.raises(ValueError, match=r"x\.txt was modified after"):
            write_text(tmp_path / "x.txt", "replaced")
    with pytest.raises(ValueError, match=r"x\.txt was modified after"):
        run_command(tmp_path)
    assert (tmp_path / "x.txt").read_text() == "edited"


def test_content_origin_matches_only_the_same_content(tmp_path):
    content_hash = Origin.from_content("", b"list").content_hash
    run_command(tmp_path, origins=[Origin("--seed 0", "seed 0", content_hash)])  # as in 0.2.0
    for _ in range(2):
        with pytest.raises(ValueError, match="with different inputs"):
            run_command(tmp_path, origins=[Origin.from_content("--seed 0", b"longer list")])
        run_command(tmp_path, origins=[Origin.from_content("--seed 0", b"list")])


def test_training_directory_without_a_manifest_is_recognized(tmp_path):
    names = ["state.safetensors", "checkpoint.npz"]
    (tmp_path / "checkpoint.npz").write_text("weights")
    with pytest.raises(ValueError, match="not written by"), claim_outputs(tmp_path, "train", names):
        pass
    save_file({"a": np.ones(1)}, tmp_path / names[0], {"colorsal": '{"format_version": 1}'})
    with claim_outputs(tmp_path, "train", names, origins=[A]):
        assert set(manifest.read_manifest(tmp_path)) == set(names)


def test_rerun_recovers_from_a_kill_and_a_power_failure(tmp_path):
    with claim_outputs(tmp_path / "live", "evaluate", ["x.txt"], origins=[A]):
        write_text(tmp_path / "live/x.txt", "first epoch")
        with pytest.raises(OSError, match="another run is writing"):
            run_command(tmp_path / "live")
        killed = shutil.copytree(
            tmp_path / "live", tmp_path / "killed", ignore=shutil.ignore_patterns("*.lock")
        )
    run_command(killed)
    (killed / "x.txt").write_bytes(bytes(4))
    run_command(killed)
    assert (killed / "x.txt").read_text() == "original"


@pytest.fixture
def inputs(tmp_path):
    for seed, name in enumerate(["one", "two"]):
        build_objects(tmp_path / name, 7 * seed)
    write_image(tmp_path / "eyes/a.png", make_blobs(30, 40))
    (tmp_path / "eyes/f.csv").write_text("image,x,y\na,9,9")
    header = "phase,target,bar_size,bar_angle,stimulus_s,response"
    (tmp_path / "p1.csv").write_text(f"{header}\nsingle,color,25,0,0.3,c")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("evaluate one", "summary.json"),
        ("evaluate one", "table.tex"),
        ("evaluate one two", "two/cases.png"),
        ("gaze eyes", "a.png"),
        ("demo", "demo.png"),
        ("study features eyes", "per_image.csv"),
        ("study color eyes --stand-in center", "das/a.png"),
        ("study color eyes --stand-in center", "colors.csv"),
        ("study twins eyes", "viewing_list.csv"),
        ("study popout make --repeats 1", "trials.csv"),
        ("study popout score p1.csv", "people.png"),
        ("study popout observe", "methods_competition.csv"),
        ("study ablation one", "accuracy.png"),
    ],
)
def test_every_command_rejects_a_foreign_file_before_writing(cli, inputs, command, name):
    if "ablation" in command:
        pytest.importorskip("torch")
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text('{"mine": 1}')
    before = read_visible_files("out")
    code, _, errors = cli(*command.split(), "-o", "out")
    assert code == 1
    assert f"out/{name} was not written by colorsal" in errors
    assert read_visible_files("out") == before


def test_other_dataset_is_rejected_and_moved_dataset_is_accepted(cli, inputs):
    assert cli("evaluate", "one", "--method", "center", "-o", "out")[0] == 0
    before = read_directory("out")
    for other in ("evaluate two", "study features eyes", "evaluate one --masks two/masks"):
        code, _, errors = cli(*other.split(), "-o", "out")
        assert (code, "`evaluate one`, and `" + " ".join(other.split()[:2]) in errors) == (1, True)
    assert read_directory("out") == before
    Path("one").rename("moved")
    code, _, errors = cli("evaluate", "moved", "--method", "center", "--method", "lc", "-o", "out")
    assert (code, "5 maps scored, 5 up to date" in errors) == (0, True)


@pytest.mark.parametrize("has_manifest", [True, False], ids=["current", "0.1.0"])
def test_twins_viewing_list_is_not_replaced(cli, inputs, has_manifest):
    assert cli("study", "twins", "one/images")[0] == 0
    before = read_visible_files("twins")
    if not has_manifest:
        Path("twins", manifest.FILE_NAME).unlink()
    code, _, errors = cli("study", "twins", "one/images", "--seed", "1")
    assert (code, "--seed 1` would replace it" in errors) == (1, True)
    assert cli("study", "twins", "one/images")[0] == 0
    assert cli("study", "twins", "two/images")[0] == 1
    assert "is an input" in cli("study", "twins", "twins/gray", "--overwrite")[2]
    assert read_visible_files("twins") == before
    assert cli("study", "twins", "one/images", "--seed", "1", "--overwrite")[0] == 0
    assert read_visible_files("twins")["viewing_list.csv"] != before["viewing_list.csv"]


def test_directory_of_release_0_1_0_opens(cli, inputs):
    writing.save_image(Path("out/cases.png"), make_blobs(9, 9))
    summary = {
        "format_version": 1,
        "colorsal": "0.1.0",
        "dataset": {"folder": "one"},
        "methods": [],
    }
    Path("out/summary.json").write_text(json.dumps(summary, indent=2))
    Path("out/per_image.csv").write_text("image,method,mae\n")
    assert "an output of `evaluate one`" in cli("evaluate", "two", "-o", "out")[2]
    assert cli("evaluate", "one", "--method", "center", "-o", "out")[0] == 0


def test_output_subdirectory_must_not_be_a_dataset(cli, inputs):
    assert "is an input" in cli("evaluate", "one", "two", "-o", ".")[2]
    assert not list(Path().glob("*/*.json"))


def test_batch_output_is_rejected(cli):
    writing.save_image(Path("out/demo.png"), make_blobs(9, 9), stamp="abc")
    assert "an output of `map, cut or crop`" in cli("demo")[2]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_edit_after_sigterm_during_a_second_evaluate_is_kept(cli, inputs):
    script = """if True:
        import signal, sys
        from colorsal._cli import run_cli
        from colorsal._outputs import manifest
        manifest.append_record = lambda *_: signal.raise_signal(signal.SIGTERM)
        run_cli(sys.argv[1:])"""
    arguments = "evaluate", "one", "--method", "center", "-o", "out", "--workers", "1"
    assert cli(*arguments)[0] == 0
    process = subprocess.run([sys.executable, "-c", script, *arguments], check=False)
    assert process.returncode == -signal.SIGTERM
    Path("out/table.tex").write_text("edited")
    code, _, errors = cli(*arguments)
    assert (code, Path("out/table.tex").read_text()) == (1, "edited")
    assert "out/table.tex was modified after" in errors
