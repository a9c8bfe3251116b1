import json
from pathlib import Path

import numpy as np
import pytest

from colorsal.data import DEFAULT_PRIOR
from colorsal.priors import ColorPrior

# Each file is the unmodified output of `colorsal study color` at the commit in its name.
STORED_PRIORS = [Path(__file__).with_name(f"prior_{name}.json") for name in ("425f226", "292fe45")]

VERSION_1 = """{"format": "colorsal color prior", "format_version": 1, "weights": [0.3, 0.2, 0.5],
 "salient": {"2250": 0.31}, "source": {"photos": 500}}"""


def test_apply_reweights_a_map_and_preserves_its_maximum():
    prior = ColorPrior((1, 1, 1), {2252: 0.5})
    image = np.eye(3, dtype=np.uint8)[None] * 255  # red has code 2252
    actual = prior.apply(np.array([[0.4, 0.8, 0.2]], np.float32), image)
    np.testing.assert_allclose(actual, [[0.8, 0.32, 0.08]], rtol=1e-6)
    assert not prior.apply(np.zeros((1, 3), np.float32), image).any()


@pytest.mark.parametrize("path", [*STORED_PRIORS, DEFAULT_PRIOR], ids=lambda path: path.stem)
def test_stored_priors_round_trip_without_loss(tmp_path, path):
    expected, prior = json.loads(path.read_bytes()), ColorPrior.load(path)
    assert (list(prior.weights), prior.source) == (expected["weights"], expected["source"])
    assert prior.source["gray_viewing"] == "estimated by gbvs"
    assert prior.salient == {int(code): score for code, score in expected["salient"].items()} != {}
    prior.save(tmp_path / "prior.json")
    assert json.loads((tmp_path / "prior.json").read_bytes()) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "version 2 needs a newer colorsal"),
        ("colorsal color prior", "other", "not a color prior"),
        ("0.3, ", "", "three numbers"),
        ("2250", "4096", "color code"),
        ("0.31", "NaN", "score"),
        ("}}", "", "not a color prior"),
    ],
)
def test_invalid_files_are_rejected(tmp_path, old, new, message):
    (tmp_path / "p.json").write_text(VERSION_1.replace(old, new))
    with pytest.raises(ValueError, match=rf"p\.json: .*{message}"):
        ColorPrior.load(tmp_path / "p.json")
