"""Random sequences of commands, edits and kills on one output directory."""

import hashlib
import json
import shutil
import tempfile
from contextlib import ExitStack, chdir, contextmanager, suppress
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import colorsal
from colorsal._cli import run_cli
from colorsal._image import validation
from colorsal._outputs import overwrite_policy, stamps
from colorsal._outputs.manifest import Origin
from colorsal._util import files
from tests.support import make_blobs, read_directory, read_pixels, write_image

DIRECTORIES, NAMES = st.sampled_from(["x", "y", "z"]), st.sampled_from(["a.png", "b.png"])
# A kill point is the index of a rename, times two, plus one for a kill just after that rename.
KILL_POINTS = st.none() | st.integers(0, 9)
OVERWRITE_FLAGS = st.sampled_from([False, False, False, True])
REFERENCE_FUNCTIONS = {
    "map": lambda image, method: validation.convert_to_uint8(colorsal.saliency(image, method)),
    "cut": lambda image, method: colorsal.cut(image, method=method) * 255,
    "crop": lambda image, method: colorsal.thumbnail(image, (16, 16), method=method),
}


@contextmanager
def simulate_kill(kill_point):
    """Leave `out` as SIGKILL would at `kill_point`, by undoing the effects of all cleanup code."""
    original_replace, point_counter = Path.replace, count()

    def check_kill_point():
        if next(point_counter) == kill_point:
            shutil.copytree("out", "snapshot", ignore=shutil.ignore_patterns("*.lock"))
            raise KeyboardInterrupt

    def replace_file(source, target):
        check_kill_point()
        result = original_replace(source, target)
        check_kill_point()
        return result

    with mock.patch.object(Path, "replace", replace_file), suppress(KeyboardInterrupt):
        yield
    if Path("snapshot").exists():
        shutil.rmtree("out")
        Path("snapshot").rename("out")


def run_arguments(arguments, overwrite):
    """Return whether the command succeeded."""
    try:
        run_cli([*arguments, "-o", "out", "--workers=1", *["--overwrite"] * overwrite])
    except SystemExit as system_exit:
        return not system_exit.code
    raise AssertionError("run_cli must raise SystemExit")


def read_outputs():
    return {name: data for name, data in read_directory("out").items() if "/." not in f"/{name}"}


def hash_content(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()[: stamps.CONTENT_HASH_LENGTH]


def read_box_records():
    path = Path("out/boxes.jsonl")
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


class OutputMachine(RuleBasedStateMachine):
    """Works in a temporary directory, and tracks the output files that the user has modified."""

    def __init__(self):
        super().__init__()
        self.cleanup = ExitStack()
        self.cleanup.enter_context(chdir(self.cleanup.enter_context(tempfile.TemporaryDirectory())))
        self.modified_files = {}  # content by name

    def teardown(self):
        self.cleanup.close()

    @precondition(lambda self: read_outputs().keys() - {"boxes.jsonl"})
    @rule(index=st.integers(0, 20))
    def modify_output(self, index):
        names = sorted(read_outputs().keys() - {"boxes.jsonl"})
        name = names[index % len(names)]
        data = Path("out", name).read_bytes()
        # Keep the stamp and the end marker, and add padding that resembles a zeroed sector.
        self.modified_files[name] = data[:-12] + b"edit" + bytes(600) + data[-12:]
        Path("out", name).write_bytes(self.modified_files[name])

    def validate_modified_files(self, overwrite):
        outputs = read_outputs()
        kept = {name: data for name, data in self.modified_files.items() if outputs[name] == data}
        assert overwrite or kept == self.modified_files
        self.modified_files = kept


class BatchMachine(OutputMachine):
    def __init__(self):
        super().__init__()
        self.images, self.methods = {}, {}  # by a stamp's content hash, and by its settings hash
        self.image_paths = {}  # by content hash: every path that the image has had
        self.output_stamps, self.box_keys, self.modified_records = {}, set(), []
        for directory in "xy":
            for name in ("a.png", "b.png"):
                self.write_input(directory, name)

    @rule(directory=DIRECTORIES, name=NAMES)
    def write_input(self, directory, name):
        path, image = Path("in", directory, name), make_blobs(16, 24, len(self.images))
        write_image(path, image)
        self.images[hash_content(path)] = image
        self.image_paths[hash_content(path)] = {str(path)}

    @rule(directory=DIRECTORIES, name=NAMES)
    def corrupt_input(self, directory, name):
        with suppress(FileNotFoundError):
            Path("in", directory, name).write_text("not an image")

    @rule(source=DIRECTORIES, destination=DIRECTORIES)
    def move_inputs(self, source, destination):
        if Path("in", source).exists() and not Path("in", destination).exists():
            Path("in", source).rename(Path("in", destination))
            for path in Path("in", destination).iterdir():
                self.image_paths.get(hash_content(path), set()).add(str(path))

    @precondition(lambda self: read_box_records())
    @rule()
    def modify_box_record(self):
        records = read_box_records()
        records[0]["focus"][0] += 100
        Path("out/boxes.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in records))
        self.modified_records = [r for r in records if r["focus"][0] >= 100]

    @rule(directory=DIRECTORIES, aspect=st.sampled_from("123"), kill_point=KILL_POINTS)
    def run_box_command(self, directory, aspect, kill_point):
        self.run_command(f"crop --json --aspect {aspect}", directory, "center", False, kill_point)

    @rule(
        command=st.sampled_from(["map", "cut", "crop --format png", "crop --json"]),
        directory=DIRECTORIES,
        method=st.sampled_from(["hc", "lc", "center", "center:spread=0"]),
        overwrite=OVERWRITE_FLAGS,
        kill_point=KILL_POINTS,
    )
    def run_command(self, command, directory, method, overwrite, kill_point):
        inputs = read_directory("in")
        with simulate_kill(kill_point):
            run_arguments([*command.split(), f"in/{directory}", "--method", method], overwrite)
        assert read_directory("in") == inputs
        self.validate_modified_files(overwrite)
        if overwrite:  # a killed run's journal can also replace them later
            self.modified_records, self.box_keys = [], set()
        for name, stamp in self.read_stamps().items():
            self.methods.setdefault(stamp.settings_hash, method)
            if (previous := self.output_stamps.get(name)) and not overwrite:
                assert stamp.command == previous.command
                assert self.is_same_image(stamp.content_hash, previous.content_hash)

    def is_same_image(self, content_hash, other_hash):
        return bool(self.image_paths[content_hash] & self.image_paths[other_hash])

    def read_stamps(self):
        paths = Path("out").glob("*.png")
        return {path.name: stamps.parse_stamp(stamps.read_stamp(path).text) for path in paths}

    @invariant()
    def check_outputs_match_their_stamps(self):
        output_stamps = self.read_stamps()
        assert self.output_stamps.keys() <= output_stamps.keys()
        for name in output_stamps.keys() - self.modified_files.keys():
            stamp = output_stamps[name]
            expected = REFERENCE_FUNCTIONS[stamp.command](
                self.images[stamp.content_hash], self.methods[stamp.settings_hash]
            )
            mode = "RGB" if np.ndim(expected) > 2 else "L"
            np.testing.assert_array_equal(read_pixels(f"out/{name}", mode), expected)
        self.output_stamps = output_stamps

    @invariant()
    def check_no_box_is_lost(self):
        records = read_box_records()
        assert all(record in records for record in self.modified_records)
        box_keys = {
            (stamps.parse_stamp(stamps.read_record_stamp(record).text).content_hash, aspect)
            for record in records
            if record["focus"][0] < 100 or record in self.modified_records
            for aspect in record["boxes"]
        }
        for content_hash, aspect in self.box_keys:
            assert any(self.is_same_image(content_hash, h) and aspect == a for h, a in box_keys)
        self.box_keys = box_keys


class ManifestMachine(OutputMachine):
    """`evaluate`, `study twins` and `gaze`, and the calls with which `train` claims its files."""

    @initialize()
    def write_datasets(self):
        self.jobs = {}  # by output name: the job that wrote the file
        for seed, directory in enumerate("xy"):
            write_image(f"{directory}/images/a.png", make_blobs(16, 24, seed))
            write_image(f"{directory}/masks/a.png", np.tri(16, 24, dtype=np.uint8) * 255)
            write_image(f"gaze_{directory}/a.png", make_blobs(16, 24, seed))
            Path(f"gaze_{directory}/f.csv").write_text("image,x,y\na,9,9")
        # Rendering would take most of the time, and the policy does not depend on the content.
        self.cleanup.enter_context(
            mock.patch("matplotlib.figure.Figure.savefig", lambda _, file, **__: file.write(b"png"))
        )

    def run_training(self, seed, overwrite):
        names, origins = (
            ["state.safetensors", "loss.csv"],
            [Origin.from_content(seed, seed.encode())],
        )
        with (
            suppress(ValueError),
            overwrite_policy.claim_outputs(
                Path("out"), "train", names, origins=origins, overwrite=overwrite
            ),
        ):
            for epoch, name in enumerate(names * 2):
                files.write_json(Path("out", name), [seed, epoch])
            return True
        return False

    @rule(
        command=st.sampled_from(["evaluate", "study twins", "gaze", "train"]),
        dataset=st.sampled_from("xy"),
        variant=st.integers(0, 1),
        overwrite=OVERWRITE_FLAGS,
        kill_point=KILL_POINTS,
    )
    def run_command(self, command, dataset, variant, overwrite, kill_point):
        arguments, prefixes = {
            "evaluate": (
                [dataset, "--method", ("center", "lc")[variant]],
                ("table.", "curves.", "comparison.", "cases.", "per_image.", "summary."),
            ),
            "study twins": ([f"{dataset}/images", f"--seed={variant}"], ("view", "color", "gray")),
            "gaze": ([f"gaze_{dataset}", f"--sigma={variant + 2}"], ("a.png",)),
            "train": ([], ("state.", "loss.")),
        }[command]
        job = command, dataset, variant if command == "study twins" else None
        has_conflict = any(
            name.startswith(prefixes) and (name in self.modified_files or stored_job != job)
            for name, stored_job in self.jobs.items()
        )
        before, inodes = read_outputs(), self.read_inodes()
        with simulate_kill(kill_point):
            try:
                if command == "train":
                    is_successful = self.run_training(dataset, overwrite)
                else:
                    is_successful = run_arguments([*command.split(), *arguments], overwrite)
            finally:
                new_inodes = self.read_inodes()
            if not Path("snapshot").exists():
                assert is_successful == (overwrite or not has_conflict)
        if has_conflict and not overwrite:
            assert read_outputs() == before
        self.validate_modified_files(overwrite)
        assert before.keys() <= read_outputs().keys()
        self.jobs |= {name: job for name, inode in new_inodes.items() if inodes.get(name) != inode}

    def read_inodes(self):
        statuses = {name: Path("out", name).stat() for name in read_outputs()}
        return {name: (status.st_ino, status.st_mtime_ns) for name, status in statuses.items()}


TestBatchMachine = BatchMachine.TestCase
TestBatchMachine.settings = settings(max_examples=25, stateful_step_count=25)
TestManifestMachine = ManifestMachine.TestCase
TestManifestMachine.settings = settings(max_examples=10, stateful_step_count=15)
