"""A batch job: create one task per input image, and run it on a thread, process or cluster."""

import errno
import io
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import astuple, dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from colorsal._batch import dask_executor, executors
from colorsal._batch.input_index import IndexEntry, InputIndex
from colorsal._batch.operations import (
    BoxOperation,
    ImageOperation,
    Operation,
    ReframeOperation,
    ReframeOptions,
    SubjectOperation,
    ThumbnailOperation,
)
from colorsal._editing import boxes
from colorsal._image import reading, writing
from colorsal._outputs import box_journal, migrations, overwrite_policy, stamps
from colorsal._outputs.overwrite_policy import ImageClaim
from colorsal._pipeline import Analyzer, ImageAnalysis
from colorsal._util import files, parallel
from colorsal._util.version import VERSION
from colorsal.methods import method_named
from colorsal.video._clip import ProgressCallback, ignore_progress
from colorsal.video._formats import has_video_suffix, is_animation

OutputEncoder = Callable[[BinaryIO, int, str], None]  # takes a file, an output index and a stamp
ProgressDisplay = Callable[[str], AbstractContextManager[ProgressCallback]]  # takes an input path

_MAX_UNVALIDATED_BYTES = 2**24  # a larger file is hashed only if it has a valid image header
_FATAL_ERRNOS = errno.ENOSPC, errno.EDQUOT, errno.EROFS
_V1_SAMPLE_COUNT = 32  # tasks that are searched for an output of release 0.1.0


@dataclass(frozen=True)
class MethodSettings:
    """The picklable arguments of an `Analyzer`. Equal settings give equal results."""

    method: str
    options: dict[str, Any]
    file_digests: tuple[str, ...]  # of the files that `options` refers to

    def __hash__(self) -> int:
        return hash(repr(self))

    @classmethod
    def from_options(cls, method: str, **options: Any) -> "MethodSettings":
        path_options = {
            option: Path(value).resolve()
            for option, value in options.items()
            if option != "backend" and isinstance(value, str | Path) and files.is_present(value)
        }
        file_digests = tuple(
            files.hash_file(file_path)
            for path in path_options.values()
            for file_path in (files.list_files(path) if path.is_dir() else [path])
        )
        return cls(method, dict(sorted((options | path_options).items())), file_digests)


@lru_cache(maxsize=2)
def get_analyzer(settings: MethodSettings) -> Analyzer:
    return Analyzer(settings.method, **settings.options)


class Destination(NamedTuple):
    directory: Path | None  # None if records are only returned
    file_name: str | None = None  # set if --out names the output file of a single image


class Task(NamedTuple):
    image_path: str
    path_hashes: tuple[str, str]  # from `stamps.compute_path_hashes`
    output_paths: Sequence[str] = ()
    obsolete_paths: Sequence[str] = ()  # its outputs under `IndexEntry.previous_name`
    stored_record: box_journal.Record | None = None
    error: Exception | None = None  # set if the task was rejected before it ran
    operation: ReframeOperation | None = None  # replaces the job's
    animation_task: "Task | None" = None  # replaces this task if the image proves to be animated


class TaskResult(NamedTuple):
    image_path: str
    is_written: bool = False
    record: box_journal.Record | None = None  # a new or updated line of the operation's record file
    error: Exception | None = None
    stale_outputs: str = ""  # names the outputs of an earlier run that remain after `error`
    confidence: float | None = None
    note: str = ""  # for the user


@dataclass(frozen=True)
class Job:
    operation: Operation
    settings: MethodSettings
    overwrite: bool = False
    resumes_v1_run: bool = False  # release 0.1.0 wrote outputs of these inputs to the directory
    working_directory: Path = Path()
    reframe_options: ReframeOptions | None = None  # set with a `ThumbnailOperation`
    progress_callback: ProgressCallback = ignore_progress  # for the frames of one task

    def run_tasks(self, tasks: Sequence[Task]) -> list[TaskResult]:
        analyzer = get_analyzer(self.settings)
        return [self._run_task(task, analyzer) for task in tasks]

    def create_crash_result(self, task: Task) -> TaskResult:
        cause = "the worker process terminated unexpectedly, possibly out of memory"
        return self._create_error_result(task, OSError(f"{task.image_path}: {cause}"))

    def has_v1_output(self, task: Task) -> bool:
        """Ignore current stamps, since their files may have been added to another job's outputs."""
        with suppress(OSError, ValueError):
            for path in self._resolve_paths(task.output_paths[:1]):
                stored = stamps.read_stamp(path) if files.is_regular_file(path) else None
                if stored and len(stored.text) == migrations.V1_STAMP_LENGTH:
                    return self._is_matching_v1_stamp(stored.text, self._hash_input(task))
        return False

    def _run_task(self, task: Task, analyzer: Analyzer) -> TaskResult:
        if task.animation_task and self._is_animation(task):
            task = task.animation_task
        if task.operation:
            job = replace(self, operation=task.operation)
            return job._run_task(task._replace(operation=None), analyzer)
        if task.error:
            return TaskResult(task.image_path, error=task.error)
        digest = ""
        try:
            digest = self._hash_input(task)  # before decoding, so a rerun detects a later change
            claim = self._create_claim(task, digest)
            if isinstance(self.operation, BoxOperation):
                return self._update_record(task, claim, self.operation, analyzer)
            if isinstance(self.operation, ReframeOperation):
                return self._write_clips(task, claim, self.operation, analyzer)
            if has_video_suffix(task.image_path):
                raise ValueError(f"{self.operation.command} requires a still image, got a video")
            if (
                isinstance(self.operation, ThumbnailOperation)
                and not task.animation_task
                and self._is_animation(task)
            ):
                return self._write_first_frame(task, claim, self.operation, analyzer)
            analysis = self._analyze_image(task, analyzer)
            if isinstance(self.operation, SubjectOperation):
                return self._write_subject(task, claim, self.operation, analysis)
            return self._write_images(task, claim, self.operation, analysis)
        except Exception as error:  # a failed task must not stop the other tasks
            if isinstance(error, OSError) and error.errno in _FATAL_ERRNOS:
                raise
            return self._create_error_result(task, error, digest)

    def _create_error_result(self, task: Task, error: Exception, digest: str = "") -> TaskResult:
        if not isinstance(error, OSError | ValueError):
            error = OSError(f"{task.image_path}: {error!r}")
        elif task.image_path not in str(error) and not getattr(error, "filename", None):
            error = ValueError(f"{task.image_path}: {error}")
        claim = self._create_claim(task, digest)
        stale_outputs = [
            path
            for path in task.output_paths
            if claim.read_own_stamp(self.working_directory / path)
        ]
        if task.stored_record and claim.is_own_record(task.stored_record):
            stale_outputs = stale_outputs or [f"its line in {self.operation.record_file_name}"]
        return TaskResult(
            task.image_path,
            error=error.with_traceback(None),
            stale_outputs=" and ".join(stale_outputs),
        )

    def _update_record(
        self, task: Task, claim: ImageClaim, operation: BoxOperation, analyzer: Analyzer
    ) -> TaskResult:
        stamp = str(claim.stamp)
        if stored_record := task.stored_record:
            stored = claim.validate_record(stored_record, operation.record_file_name)
            if claim.is_current(stored):
                record = _restamp_moved_record(stored_record, stored, stamp)
                return TaskResult(task.image_path, record=record)
            stored_stamp = stamps.parse_stamp(stored.text)
            is_same_content = stored_stamp and stored_stamp.content_hash == claim.stamp.content_hash
            if stored.integrity == "valid" and not is_same_content:
                # The boxes of the other aspects are stale too, so the journal cannot keep them.
                stored_aspects = dict(map(boxes.parse_aspect, stored_record["boxes"]))
                operation = replace(operation, aspects=stored_aspects | operation.aspects)
        if has_video_suffix(task.image_path) or self._is_animation(task):
            path = self.working_directory / task.image_path
            fields = operation.compute_clip_record(path, analyzer, self.progress_callback)
        else:
            fields = operation.compute_record(self._analyze_image(task, analyzer))
        record = box_journal.create_record(task.image_path, fields, stamp)
        return TaskResult(task.image_path, True, record)

    def _write_subject(
        self, task: Task, claim: ImageClaim, operation: SubjectOperation, analysis: ImageAnalysis
    ) -> TaskResult:
        """Write the mask or cut-out, and record its confidence unless that is up to date."""
        record, stamp = task.stored_record, str(claim.stamp)
        stored = record and claim.validate_record(record, operation.record_file_name)
        result = self._write_images(task, claim, operation, analysis)
        if record and stored and claim.is_current(stored):
            new_record = _restamp_moved_record(record, stored, stamp)
            return result._replace(record=new_record, confidence=record["confidence"])
        record = box_journal.create_record(
            task.image_path, operation.compute_record(analysis), stamp
        )
        return result._replace(record=record, confidence=record["confidence"])

    def _write_images(
        self, task: Task, claim: ImageClaim, operation: ImageOperation, analysis: ImageAnalysis
    ) -> TaskResult:
        def render_images() -> OutputEncoder:
            if not isinstance(operation, ThumbnailOperation):
                self._validate_single_frame(task, analysis)
            images = operation.render_images(analysis)
            return lambda file, index, stamp: writing.encode_image(
                file, images[index], operation.file_format, stamp, operation.quality
            )

        return self._write_outputs(task, claim, render_images)

    def _write_first_frame(
        self, task: Task, claim: ImageClaim, operation: ThumbnailOperation, analyzer: Analyzer
    ) -> TaskResult:
        """Write a thumbnail of an animation in a format that has no frames."""
        image: Any = reading.read_image(self.working_directory / task.image_path)
        note = f"format {operation.file_format} holds only the first of {image.frame_count} frames"
        image.animation = None
        result = self._write_images(task, claim, operation, ImageAnalysis(image, analyzer))
        return result._replace(note=note)

    def _write_clips(
        self, task: Task, claim: ImageClaim, operation: ReframeOperation, analyzer: Analyzer
    ) -> TaskResult:
        def analyze_clip() -> OutputEncoder:
            path = self.working_directory / task.image_path
            return operation.create_reframer(path, analyzer, self.progress_callback).write_output

        return self._write_outputs(task, claim, analyze_clip)

    def _validate_single_frame(self, task: Task, analysis: ImageAnalysis) -> None:
        if (frame_count := analysis._decoded.frame_count) > 1:
            raise ValueError(
                f"{task.image_path}: {self.operation.command} requires a still image,"
                f" got an animation of {frame_count} frames"
            )

    def _write_outputs(
        self, task: Task, claim: ImageClaim, create_encoder: Callable[[], OutputEncoder]
    ) -> TaskResult:
        """`create_encoder` does the work that the outputs share. It is called at most once."""
        output_paths, stamp = self._resolve_paths(task.output_paths), str(claim.stamp)
        get_encoder, is_video = cache(create_encoder), has_video_suffix(task.image_path)

        def write_output(file: BinaryIO, index: int) -> None:
            get_encoder()(file, index, stamp + stamps.CHECKSUM_PLACEHOLDER)
            stamps.write_stamp(file, stamp)

        def encode_output(index: int) -> bytes:
            if is_video:  # too slow to compare. It is synced, so no partial copy can exist
                return b""
            write_output(buffer := io.BytesIO(), index)
            return buffer.getvalue()

        def validate_output(index: int, allow_modified: bool) -> stamps.StoredStamp:
            return claim.validate_file(
                output_paths[index], partial(encode_output, index), allow_modified=allow_modified
            )

        stored_stamps = [validate_output(i, allow_modified=True) for i in range(len(output_paths))]
        for index, (path, stored) in enumerate(zip(output_paths, stored_stamps, strict=True)):
            if not claim.is_current(stored):
                get_encoder()  # before the writer creates directories and takes the lock
            elif stored.text == stamp or stored.integrity == "modified":
                continue
            with files.open_atomic_writer(path, fsync=is_video) as file:
                # Validate again, since the file may have been written before it was locked.
                if claim.is_current(validate_output(index, allow_modified=False)):
                    # The input has moved. Store its new path hashes, in case it changes next.
                    with path.open("rb") as stored_file:
                        shutil.copyfileobj(stored_file, file)
                    stamps.write_stamp(file, stamp)
                else:
                    write_output(file, index)
            overwrite_policy.set_source_attribute(path, task.image_path)
        for path in self._resolve_paths(task.obsolete_paths):
            if (obsolete := claim.read_own_stamp(path)) and obsolete.integrity != "modified":
                files.remove_file(path)
        return TaskResult(task.image_path, not all(map(claim.is_current, stored_stamps)))

    def _analyze_image(self, task: Task, analyzer: Analyzer) -> ImageAnalysis:
        return ImageAnalysis(self.working_directory / task.image_path, analyzer, is_single_use=True)

    def _is_animation(self, task: Task) -> bool:
        """An unreadable file counts as a still image, whose task reports the error."""
        path = self.working_directory / task.image_path
        with suppress(OSError, ValueError):
            return files.is_regular_file(path) and is_animation(path)
        return False

    def _resolve_paths(self, paths: Sequence[str]) -> list[Path]:
        return [self.working_directory / path for path in paths]

    @cached_property
    def _settings_hash(self) -> str:
        method_settings = stamps.format_method_settings(*astuple(self.settings))
        return stamps.hash_settings(VERSION, self.operation.format_settings(), method_settings)

    def _hash_input(self, task: Task) -> str:
        """Hash the content, since timestamps do not detect a restored or copied file."""
        path = self.working_directory / task.image_path
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise OSError(f"{path}: not a regular file")
        if status.st_size > _MAX_UNVALIDATED_BYTES and not has_video_suffix(path.name):
            reading.validate_header(path)
        return files.hash_file(path)

    def _create_claim(self, task: Task, digest: str) -> ImageClaim:
        content_hash = digest[: stamps.CONTENT_HASH_LENGTH]
        stamp = stamps.Stamp(
            self.operation.command, self._settings_hash, content_hash, *task.path_hashes
        )
        is_own_v1_output = partial(self._is_own_v1_output, task, digest)
        return ImageClaim(task.image_path, stamp, self.overwrite, is_own_v1_output)

    def _is_matching_v1_stamp(self, stamp: str, digest: str) -> bool:
        assert isinstance(self.operation, ImageOperation)
        method_settings = migrations.iter_v1_method_settings(*astuple(self.settings))
        operation_settings = self.operation.list_v1_settings()
        return stamp in migrations.iter_v1_stamps(operation_settings, method_settings, digest)

    def _is_own_v1_output(self, task: Task, digest: str, stamp: str, output_path: Path) -> bool:
        if self._is_matching_v1_stamp(stamp, digest):
            return True
        # In a resumed run, a stamp also mismatches if the input changed after it was written.
        input_path = self.working_directory / task.image_path
        return self.resumes_v1_run and input_path.lstat().st_ctime > output_path.stat().st_mtime


def run_job(
    job: Job,
    input_index: InputIndex,
    destination: Destination,
    worker_count: int | None,
    scheduler_address: str | None,
    show_video_progress: ProgressDisplay,
) -> Iterator[TaskResult]:
    """Lazily yield one result per input file, in index order."""
    operation, directory = job.operation, destination.directory
    real_directory = os.path.realpath(directory or ".")

    def create_task(entry: IndexEntry) -> Task:
        task = Task(
            entry.image_path, stamps.compute_path_hashes(entry.absolute_path, real_directory)
        )
        if isinstance(operation, BoxOperation):
            return task
        add_paths = partial(_add_output_paths, task, entry, input_index, destination)
        if not (job.reframe_options and isinstance(operation, ThumbnailOperation)):
            return add_paths(operation)
        if not (reframe := job.reframe_options.create_operation(operation, entry.image_path)):
            return add_paths(operation)
        clip_task = add_paths(reframe)._replace(operation=reframe)
        if has_video_suffix(entry.image_path):
            return clip_task
        return add_paths(operation)._replace(animation_task=clip_task)

    def run_video_task(task: Task) -> TaskResult:
        with show_video_progress(task.image_path) as progress_callback:
            run_tasks = replace(job, progress_callback=progress_callback).run_tasks
            return parallel.call_with_thread_limit(worker_count, run_tasks, [task])[0]

    def execute_tasks(tasks: Iterable[Task]) -> Iterator[TaskResult]:
        if scheduler_address:
            remote_job = replace(job, working_directory=Path.cwd())
            return dask_executor.run_on_cluster(
                remote_job, tasks, input_index, directory, scheduler_address
            )
        # Threads share one copy of a torch model or a CUDA context.
        needs_shared_memory = (
            method_named(job.settings.method).needs_torch
            or job.settings.options["backend"] == "cuda"
        )
        tasks, count = iter(tasks), input_index.image_count
        image_results = executors.run_locally(
            job, islice(tasks, count), count, worker_count, allow_processes=not needs_shared_memory
        )
        # One video at a time, since its codecs use all cores. On this thread, SIGINT stops it.
        return chain(image_results if count else (), map(run_video_task, tasks))

    tasks = map(create_task, input_index)
    if directory is None:
        yield from execute_tasks(tasks)
        return
    files.validate_not_reserved(directory)
    if isinstance(operation, ImageOperation):
        input_index.validate_unique_names()
        directory.mkdir(parents=True, exist_ok=True)
        sample_tasks = map(create_task, islice(input_index, _V1_SAMPLE_COUNT))
        job = replace(job, resumes_v1_run=any(map(job.has_v1_output, sample_tasks)))
    if not operation.record_file_name or destination.file_name:
        yield from execute_tasks(tasks)
        return
    journal = box_journal.RecordJournal(directory, operation.record_file_name, job.overwrite)
    with closing(journal):
        for result in execute_tasks(
            task._replace(stored_record=journal.get_record(task.image_path)) for task in tasks
        ):
            journal.add_record(result.record)
            yield result
        journal.merge_records()


def _restamp_moved_record(
    record: box_journal.Record, stored: stamps.StoredStamp, stamp: str
) -> box_journal.Record | None:
    """Return an up-to-date `record` with `stamp` if its input has moved, and otherwise None."""
    has_moved = stored.text != stamp and stored.integrity == "valid"
    return stamps.add_record_stamp(record, stamp) if has_moved else None


def _add_output_paths(
    task: Task,
    entry: IndexEntry,
    input_index: InputIndex,
    destination: Destination,
    operation: ImageOperation,
) -> Task:
    prefix = os.path.join(destination.directory or "", "").removeprefix(f".{os.sep}")  # noqa: PTH118

    def prefix_names(names: Iterable[str]) -> list[str]:
        return [prefix + name.replace("/", os.sep) for name in names]

    file_name = destination.file_name
    output_paths = prefix_names(
        [file_name] if file_name else operation.get_output_names(entry.name)
    )
    try:
        for path in output_paths:
            files.validate_not_reserved(path)
            if input_index.is_input(path):
                raise overwrite_policy.create_input_error(path)
    except ValueError as error:
        return task._replace(error=error)
    previous_names = operation.get_output_names(entry.previous_name) if entry.previous_name else ()
    obsolete_paths = [p for p in prefix_names(previous_names) if not input_index.is_input(p)]
    return task._replace(output_paths=output_paths, obsolete_paths=obsolete_paths)
