import csv
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from colorsal.studies import popout
from colorsal.studies.popout._stimuli import GRAY
from colorsal.studies.popout._trials import Target, Trial
from tests.support import read_pixels

TRIALS = popout.trial_list()
HEADER = "phase,target,bar_size,bar_angle,stimulus_s,"
HEADER += "color_dots,orientation_dots,key_resp.keys,dots_reported"


def read_csv_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_trial_conditions_match_the_paper():
    condition_counts = Counter(
        (t.target, t.size, t.duration_ms) for t in TRIALS if t.phase == "single"
    )
    assert (len(condition_counts), set(condition_counts.values())) == (3 * 16 * 5, {10})
    assert {size for _, size, _ in condition_counts} == set(range(7, 38, 2))
    assert {t.angle for t in TRIALS if t.phase == "sweep"} == set(range(0, 91, 10))
    for trial in TRIALS:
        assert all(250 <= np.hypot(*target.place) <= 360 for target in trial.targets)
        assert all((1 <= t.dots <= 3) == (trial.phase == "dots") for t in trial.targets)
        if trial.phase != "single":
            assert (trial.size, trial.duration_ms) == (25, 300)
            assert not np.add(*(target.place for target in trial.targets)).any()
    assert TRIALS == popout.trial_list(seed=0) != popout.trial_list(seed=1)


@pytest.mark.parametrize("size", [7, 25, 37])
def test_target_differs_in_exactly_one_feature(size):
    def render_bar(feature):
        image = popout.render(Trial("single", size, 100, 90, (Target(feature, (300, -60)),)))
        assert image.shape == (900, 900, 3)
        assert ndimage.label((image != GRAY).any(-1))[1] == 15 * 15 - 1
        window = image[390 - 25 : 390 + 26, 750 - 25 : 750 + 26]
        ((rows, columns),) = ndimage.find_objects((window != GRAY).any(-1).astype(int))
        return window[rows, columns], image[450, 510].tolist()

    (green, red), (dark, _), (vertical, _) = map(render_bar, ("color", "intensity", "orientation"))
    assert red == [255, 0, 0]
    assert green.shape == dark.shape == vertical.transpose(1, 0, 2).shape
    assert green.shape[1] == size > 3 * green.shape[0]
    for pixels, color in ((green, (0, 255, 0)), (dark, (32, 0, 0)), (vertical, red)):
        assert (pixels == color).all()


@pytest.mark.parametrize("angle", [10, 40, 80])
def test_rendered_angle_and_dot_count(angle):
    targets = Target("color", (300, 0), 3), Target("orientation", (-300, 0))
    image = popout.render(Trial("dots", 25, 300, angle, targets))
    assert ndimage.label(image.max(-1) < 50)[1] == 3
    y, x = np.indices((59, 59)).reshape(2, -1)
    coverage = 128.0 - image[421:480, 121:180, 2].ravel()
    direction = np.linalg.eigh(np.cov(x, -y, aweights=coverage))[1][:, 1]
    assert np.degrees(np.arctan(direction[1] / direction[0])) == pytest.approx(angle, abs=0.5)


def test_green_channel_observer_detects_only_color():
    trials = [t for t in popout.trial_list(repeats=1, durations_ms=[300]) if t.size == 25]
    answers = list(popout.observe(lambda image: image[..., 1] / 255, trials))
    proportions = {
        feature: proportion.value
        for (feature, *_), proportion in popout.detectability(answers).items()
    }
    assert proportions == {"color": 1, "intensity": 0, "orientation": 0}
    assert all(outcomes["color"].value == 1 for outcomes in popout.competition(answers).values())
    assert not any(
        answer.seen for answer in popout.observe(lambda image: image[..., 0] * 0, trials)
    )


def test_make_and_score_commands_end_to_end(cli):
    assert cli("study", "popout", "make", "--repeats", "1")[0] == 0
    rows = read_csv_rows("popout/trials.csv")
    assert all(name.isidentifier() for name in rows[0])  # as PsychoPy requires
    assert {(row["isi_s"], row["fixation_s"]) for row in rows} == {("0.3", "1.0")}
    last_row = rows[-1]
    image = read_pixels(Path("popout") / last_row["stim_file"])
    np.testing.assert_array_equal(image, popout.render(popout.trial_list(repeats=1)[-1]))
    x, y = int(last_row["color_x"]), int(last_row["color_y"])
    assert image[450 - y, 450 + x + 11].tolist() == [0, 255, 0]

    for row in rows:
        row["key_resp.keys"] = "['o']" if int(row["bar_angle"]) > 30 else "c"
        if row["phase"] == "single":
            row["key_resp.keys"] = row["target"].upper() if int(row["bar_size"]) > 20 else "None"
        row["dots_reported"] = row["orientation_dots"]
    with Path("responses.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows([{"key_resp.keys": "space"}, *rows])
    assert cli("study", "popout", "score", "responses.csv")[0] == 0
    detectability_rows = read_csv_rows("popout/people_detectability.csv")
    assert len(detectability_rows) == 3 * 16 * 5
    assert all(float(row["share"]) == (int(row["size"]) > 20) for row in detectability_rows)
    for row in read_csv_rows("popout/people_competition.csv"):
        expected_outcome = "orientation" if int(row["angle"]) > 30 else "color"
        assert float(row["share"]) == (row["outcome"] == expected_outcome)
    assert read_pixels("popout/people.png").std() > 0


def test_multiple_keys_and_incorrect_dot_counts(tmp_path):
    rows = ["competition,both,25,90,0.3,0,0,\"['c', 'o']\",", "dots,both,25,90,0.3,1,2,both,2.0"]
    (tmp_path / "r.csv").write_text("\n".join([HEADER, *rows, "dots,both,25,90,0.3,1,2,o,1"]))
    seen = [answer.seen for answer in popout.read_answers(tmp_path / "r.csv")]
    assert seen == [{"color", "orientation"}, {"orientation"}, set()]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("single,color,25,0,0.3,,,left,", "line 2: response must be .* got 'left'"),
        ("single,shape,25,0,0.3,,,c,", "line 2: invalid combination"),
        ("single,color,25,0,300,,,c,", "line 2: .*stimulus_s < 10, got 25, 0 and 300"),
        (",,,,,,,,", "no trials"),
    ],
)
def test_invalid_responses_are_rejected(tmp_path, row, message):
    (tmp_path / "r.csv").write_text(f"{HEADER}\n{row}")
    with pytest.raises(ValueError, match=message):
        popout.read_answers(tmp_path / "r.csv")


def test_duplicate_psychopy_columns_must_agree(tmp_path):
    path = tmp_path / "r.csv"
    header = (
        "phase,target,bar_size,bar_angle,stimulus_s,pause.keys,key_resp.keys,trials.key_resp.keys"
    )
    rows = [",,,,,space,,", "single,color,25,0,0.3,space,c,c", "single,color,25,0,0.3,None,None,"]
    path.write_text("\n".join([header, *rows, "single,color,25,0,0.3,,o,['o']"]))
    assert [a.seen for a in popout.read_answers(path)] == [{"color"}, set(), {"orientation"}]
    path.write_text("\n".join([header, *rows, "single,color,25,0,0.3,,o,c"]))
    with pytest.raises(
        ValueError, match=r"line 5: key_resp.keys and trials.key_resp.keys disagree"
    ):
        popout.read_answers(path)


def test_observe_command_runs_a_method(cli):
    exit_code, stdout, _ = cli("study", "popout", "observe", "--method", "hc", "--repeats", "1")
    assert exit_code == 0
    assert "84%" in stdout
    rows = read_csv_rows("popout/methods_detectability.csv")
    assert {(row["feature"], row["share"]) for row in rows if row["size"] == "25"} >= {
        ("color", "1.0")
    }
