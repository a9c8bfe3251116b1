"""Search for the crop's parameters: python -m benchmarks.tune_crop DUTS-TR OSIE [faces|maps]

`faces` searches for `face_framing.FaceTuning`, and `maps` for `framing.Tuning`, without faces.
"""

import sys
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

import colorsal
from benchmarks import crops
from colorsal import datasets
from colorsal._editing import cropping, face_framing, framing
from colorsal._editing.crop_cues import NO_FACES

OBJECT_ASPECTS = {"1:1": 1, "9:16": 9 / 16, "3:1": 3}
GROUP_ASPECTS = {"1:1": 1, "9:16": 9 / 16}
STEP_COUNT = 150
# The weight of each metric in the objective.
METRIC_WEIGHTS = {"whole 1:1": 1.5, "whole 16:9": 1, "body": 0.3, "moved": -1, "by position": 0.3}
METRIC_WEIGHTS |= {"object 1:1": 2, "object 9:16": 1.5, "object 3:1": 2, "group moved": -0.5}
METRIC_WEIGHTS |= {"cut 1:1": -0.5, "cut 9:16": -0.5, "faces 1:1": 0.5, "faces 9:16": 0.5}


class Cases(NamedTuple):
    portraits: list  # cues, the main face and the mask
    objects: list  # cues, cues with noise and the mask
    groups: list  # cues, cues with noise and all faces
    pairs: list  # the cues of both orders of two portraits, and the portraits' centers


def cut_portrait(rgb, face):
    """Return a square around `face`, of which the face fills 45% of the height."""
    center, radius = np.reshape(face, (2, 2)).mean(0), (face[3] - face[1]) / 0.9
    start, end = np.maximum(center - radius, 0), np.minimum(center + radius, rgb.shape[1::-1])
    is_complete = (end - start).min() > 1.9 * radius > 60
    image = Image.fromarray(rgb).crop((*start, *end))
    return ImageOps.fit(image, (300, 300)) if is_complete else None


def build_cases(duts_directory, osie_directory, use_faces=True, **options):
    def compute_cues(rgb):
        cues = colorsal.analyze_image(rgb, **options)._crop_cues
        return cues if use_faces else cues._replace(faces=NO_FACES)

    def compute_noisy_pair(rgb):
        return compute_cues(rgb), compute_cues(crops.add_noise(rgb, rng))

    rng, cases, squares = np.random.default_rng(0), Cases([], [], [], []), []
    items, main_faces = list(datasets.load(duts_directory)), crops.load_face_boxes("DUTS-TR")
    duts_faces = crops.load_all_face_boxes("DUTS-TR")
    for index in rng.permutation(len(items))[:500]:  # the validation split of the training runs
        cases.objects.append((*compute_noisy_pair(items[index].image()), items[index].mask()))
    for item in [item for item in items if item.name in main_faces][::2]:
        rgb, face = item.image(), main_faces[item.name]
        cases.portraits.append((compute_cues(rgb), face, item.mask()))
        if len(duts_faces.get(item.name, ())) == 1 and duts_faces[item.name][0, 4] >= 0.9:  # human
            squares += filter(None, [cut_portrait(rgb, face)])
    all_faces = crops.load_all_face_boxes("OSIE")
    for item in datasets.load(osie_directory).between("1101", "1700"):
        if 2 <= len(faces := all_faces.get(item.name, ())) <= 8:
            cases.groups.append((*compute_noisy_pair(item.image()), faces))
    layouts, backgrounds = list(crops.PAIR_LAYOUTS), crops.load_backgrounds()
    for index, pair in enumerate(pairwise(squares[:101])):
        setting = layouts[index % len(layouts)], backgrounds[index % len(backgrounds)]
        (first, centers), (second, _) = (
            crops.compose_pair(p, *setting) for p in (pair, pair[::-1])
        )
        cases.pairs.append((compute_cues(first), compute_cues(second), centers))
    return cases


def compute_metrics(cases, **tunings):
    def choose_box(cues, aspect):
        size, axis = cropping.compute_largest_size(cues.shape[::-1], aspect)
        limits, corner = (0, cues.shape[1 - axis] - size[axis]), [0, 0]
        corner[axis] = framing.choose_offset(cues, axis, size[axis], limits, **tunings)
        return *corner, corner[0] + size[0], corner[1] + size[1]

    values = defaultdict(list)
    for cues, face, mask in cases.portraits:
        values["whole 1:1"].append(crops.contains_face(face, choose_box(cues, 1)))
        values["whole 16:9"].append(crops.contains_face(face, box := choose_box(cues, 16 / 9)))
        values["body"].append(crops.compute_retained_fraction(mask, box))
    for cues, noisy, mask in cases.objects:
        for label, aspect in OBJECT_ASPECTS.items():
            box = choose_box(cues, aspect)
            values[f"object {label}"].append(crops.compute_retained_fraction(mask, box))
            values["moved"].append(crops.has_moved(box, choose_box(noisy, aspect), cues.shape))
    for cues, noisy, faces in cases.groups:
        for label, aspect in GROUP_ASPECTS.items():
            is_cut, kept = crops.count_group_faces(faces, box := choose_box(cues, aspect))
            values[f"cut {label}"].append(is_cut)
            values[f"faces {label}"].append(kept)
            values["group moved"].append(
                crops.has_moved(box, choose_box(noisy, aspect), cues.shape)
            )
    for *orders, centers in cases.pairs:
        first, second = (crops.find_kept_portrait(choose_box(cues, 1), centers) for cues in orders)
        values["by position"].append(first is not None and first == second)
    return {name: round(100 * float(np.mean(rows)), 1) for name, rows in values.items()}


def search_parameters(cases, keyword, start, step_count=STEP_COUNT):
    rng, best, best_objective = np.random.default_rng(0), start, -np.inf
    for step in range(step_count):
        factors = np.exp(rng.normal(0, 0.3, len(best)) * (rng.random(len(best)) < 0.3) * (step > 0))
        tuning = type(best)(*(float(f"{value:.2g}") for value in best * factors))
        metrics = compute_metrics(cases, **{keyword: tuning})
        objective = sum(METRIC_WEIGHTS[name] * value for name, value in metrics.items())
        if objective > best_objective:
            best, best_objective = tuning, objective
            print(metrics, best, flush=True)


def main(duts_directory, osie_directory, subset="faces"):
    keyword, start = {
        "faces": ("face_tuning", face_framing.FACE_TUNING),
        "maps": ("tuning", framing.TUNING),
    }[subset]
    search_parameters(
        build_cases(duts_directory, osie_directory, subset == "faces"), keyword, start
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
