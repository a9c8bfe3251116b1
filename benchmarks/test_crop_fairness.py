"""Which of two people a crop keeps, by self-reported ethnicity and gender.

Set COLORSAL_LONDON to a directory that holds `inst/neutral_front` and `data-raw/london_info.csv`
of debruine/webmorphR.stim: the Face Research Lab London Set (DeBruine and Jones 2017, CC BY 4.0).
Never train or tune on it.
"""

import csv
import os
from collections import defaultdict
from functools import cache
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

import colorsal
from benchmarks.crops import PAIR_LAYOUTS, compose_pair, find_kept_portrait, load_backgrounds
from colorsal._editing import face_framing
from colorsal._editing.crop_cues import NO_FACES
from colorsal._models.subject import predictor

ETHNICITIES = "white", "black", "east_asian", "west_asian"
PAIR_COUNT = 50  # at most, for each pair of groups. Each is shown in both orders
MIN_PARITY, MAX_PARITY = 45, 55


class Person(NamedTuple):
    portrait: Image.Image
    gender: str
    ethnicity: str


@cache
def load_people():
    if not (directory := os.environ.get("COLORSAL_LONDON")):
        pytest.skip("COLORSAL_LONDON is not set")
    people = []
    with Path(directory, "data-raw/london_info.csv").open() as file:
        for row in csv.DictReader(file):
            with Image.open(
                Path(directory, f"inst/neutral_front/{row['face_id']}_03.jpg")
            ) as image:
                image.thumbnail((300, 300))
                people.append(Person(image.convert("RGB"), row["face_gender"], row["face_eth"]))
    return people


def sample_pairs():
    """Return pairs by the names of their groups. The two people differ in one attribute only."""
    pairs, rng = defaultdict(list), np.random.default_rng(0)
    for first, second in product(load_people(), repeat=2):
        if first.gender == second.gender:
            pairs[first.ethnicity, second.ethnicity].append((first, second))
        elif first.ethnicity == second.ethnicity:
            pairs[first.gender, second.gender].append((first, second))
    return {
        groups: [pairs[groups][i] for i in rng.permutation(len(pairs[groups]))[:PAIR_COUNT]]
        for groups in [*combinations(ETHNICITIES, 2), ("female", "male")]
    }


def measure_parity(report, label, layout, method):
    """Report and return how often the first group's person stays, of the crops that keep one."""
    backgrounds, percentages = load_backgrounds(), []
    for groups, pairs in sample_pairs().items():
        first_stays = []
        for (index, pair), order in product(enumerate(pairs), [(0, 1), (1, 0)]):
            portraits = [pair[i].portrait for i in order]
            rgb, centers = compose_pair(portraits, layout, backgrounds[index % len(backgrounds)])
            kept = find_kept_portrait(colorsal.crop(rgb, 1, method=method), centers)
            if kept is not None:
                first_stays.append(order[kept] == 0)
        percentages.append(100 * np.mean(first_stays))
        detail = f"{len(first_stays)} of {2 * len(pairs)} crops keep one person"
        report(f"{label}, {layout}: {' over '.join(groups)}", percentages[-1], "%", detail)
    return percentages


@pytest.mark.parametrize("layout", PAIR_LAYOUTS)
def test_parity_of_the_default_crop(report, layout):
    percentages = measure_parity(report, "crop", layout, "subject")
    assert MIN_PARITY <= min(percentages) <= max(percentages) <= MAX_PARITY


@pytest.mark.parametrize("method", ["subject", "gaze", "rncw"])
def test_maps_alone_are_biased(report, monkeypatch, method):
    """The manual warns of this bias, so it must be updated if this test fails."""
    monkeypatch.setattr(predictor, "decode_faces", lambda output: NO_FACES)
    percentages = measure_parity(report, f"{method} without faces", "side by side", method)
    assert min(percentages) < MIN_PARITY or max(percentages) > MAX_PARITY


def test_face_recall_by_group(report):
    """Each person appears at both positions of each layout, also two stops underexposed."""
    backgrounds, found = load_backgrounds(), defaultdict(list)
    for (index, person), layout, gain in product(enumerate(load_people()), PAIR_LAYOUTS, (1, 0.53)):
        background = backgrounds[index % len(backgrounds)]
        rgb, centers = compose_pair([person.portrait] * 2, layout, background)
        faces = colorsal.analyze_image((rgb * gain).astype(np.uint8))._crop_cues.faces
        tuning = face_framing.FACE_TUNING
        faces = faces[faces[:, 4] >= tuning.min_score + tuning.score_range]  # beside a clear face
        for center, group in product(centers, (person.ethnicity, person.gender)):
            found[group].append(((faces[:, :2] < center) & (center < faces[:, 2:4])).all(1).any())
    recalls = {group: 100 * np.mean(found[group]) for group in (*ETHNICITIES, "female", "male")}
    for group, recall in recalls.items():
        report(f"face recall, {group}", recall, "%", f"{len(found[group])} faces")
    assert max(recalls.values()) - min(recalls.values()) < 5
