"""colorsal study popout"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from colorsal._cli import options, terminal
from colorsal._outputs import manifest, overwrite_policy
from colorsal.methods import method_named

if TYPE_CHECKING:
    from colorsal.studies.popout import Trial

app = typer.Typer(help="Generate, score or simulate the pop-out task.", no_args_is_help=True)

Repeats = Annotated[int, typer.Option(min=1, help="The number of trials per condition.")]

_HEADER = (
    *("trial", "phase", "target", "bar_size", "bar_angle", "isi_s", "fixation_s", "stimulus_s"),
    "stim_file",
    *(f"{f}_{part}" for f in ("color", "intensity", "orientation") for part in ("x", "y", "dots")),
)


@app.command("make")
def write_stimuli(
    out: options.OutputDirectory = Path("popout"),
    repeats: Repeats = 10,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write the stimuli, and trials.csv for PsychoPy."""
    from colorsal._image import writing
    from colorsal._util import parallel
    from colorsal.studies import popout

    trials = popout.trial_list(seed=seed, repeats=repeats)
    stimuli = {_format_stimulus_path(trial): trial for trial in trials}

    def save_stimulus(name: str) -> None:
        writing.save_image(out / name, popout.render(stimuli[name]))

    table_path = out / ("trials.csv" if seed == 0 else f"trials_seed{seed}.csv")
    with overwrite_policy.claim_outputs(
        out, "study popout make", [table_path.name, *stimuli], overwrite=overwrite
    ):
        track_progress = terminal.create_progress_tracker(len(stimuli), "Rendering")
        for _ in track_progress(parallel.map_ordered(save_stimulus, stimuli, workers)):
            pass
        _write_trials(trials, table_path)
    terminal.print_status(f"wrote {len(trials)} trials to {table_path}, and their stimuli")


def _format_stimulus_path(trial: "Trial") -> str:
    """Encode the image content in the name, so that all seeds can use one directory."""
    targets = "_".join(f"{feature}{x:+}{y:+}d{dots}" for feature, (x, y), dots in trial.targets)
    return f"stimuli/{trial.size}_{trial.angle}_{targets}.png"


def _write_trials(trials: list["Trial"], path: Path) -> None:
    from colorsal._util import tables
    from colorsal.studies.popout._trials import BLANK_MS, FEATURES, FIXATION_MS

    with tables.open_csv_writer(path, _HEADER) as write_row:
        for number, trial in enumerate(trials, 1):
            condition = trial.phase, trial.target, trial.size, trial.angle
            seconds = (ms / 1000 for ms in (BLANK_MS, FIXATION_MS, trial.duration_ms))
            # PsychoPy's y axis points up.
            targets = {feature: (x, -y, dots) for feature, (x, y), dots in trial.targets}
            cells = (cell for feature in FEATURES for cell in targets.get(feature, [""] * 3))
            write_row([number, *condition, *seconds, _format_stimulus_path(trial), *cells])


@app.command("score")
def score_responses(
    responses: Annotated[list[Path], typer.Argument(help="CSV files, one or more per observer.")],
    out: options.OutputDirectory = Path("popout"),
    overwrite: options.Overwrite = False,
) -> None:
    """Compute detectability and the competition curve from observers' responses."""
    from colorsal._cli.study import popout_report
    from colorsal.studies import popout

    responses = list({path.resolve(): path for path in responses}.values())
    answers = [answer for path in responses for answer in popout.read_answers(path)]
    names = popout_report.list_filenames("people")
    origins = [manifest.Origin.from_file(path) for path in responses]
    with overwrite_policy.claim_outputs(
        out, "study popout score", names, origins=origins, inputs=responses, overwrite=overwrite
    ):
        popout_report.write_report({"people": answers}, out, "people")


@app.command("observe")
def simulate_observers(
    method: options.Methods = None,
    out: options.OutputDirectory = Path("popout"),
    repeats: Repeats = 10,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Run the task with methods as observers (default: itti and gbvs), and plot the results."""
    from colorsal._cli.study import popout_report
    from colorsal._pipeline import Analyzer
    from colorsal.studies import popout

    observers = {}
    for specification in method or ["itti", "gbvs"]:
        name, settings = options.parse_method(specification, None, "auto")
        settings.setdefault("max_side", method_named(name).fullest_side)
        observers[specification] = Analyzer(name, **settings).compute_map
    trials = popout.trial_list(seed=seed, repeats=repeats, durations_ms=[300])
    trials = [trial for trial in trials if trial.phase != "dots"]
    names = popout_report.list_filenames("methods")
    with overwrite_policy.claim_outputs(out, "study popout observe", names, overwrite=overwrite):
        answers = {}
        for label, saliency in observers.items():
            track_progress = terminal.create_progress_tracker(len(trials), label)
            answers[label] = list(track_progress(popout.observe(saliency, trials, workers=workers)))
        popout_report.write_report(answers, out, "methods")
