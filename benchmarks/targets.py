"""Performance targets, keyed by the figure names that the benchmarks report."""

from typing import NamedTuple


class Target(NamedTuple):
    sign: int  # 1 if higher is better, -1 if lower is better
    threshold: float
    stretch_target: float | None = None

    def is_met(self, value, bound):
        return bound is not None and self.sign * value >= self.sign * bound


def require_at_least(threshold, stretch_target=None):
    return Target(1, threshold, stretch_target)


def require_at_most(threshold, stretch_target=None):
    return Target(-1, threshold, stretch_target)


def expand_cases(template, cases, target):
    return {template.format(case): target for case in cases}


CUT_COMMANDS = "cut --method subject", "cut --method subject --transparent"
BATCH_COMMANDS = "map", "map --method learned", *CUT_COMMANDS, "crop", "crop --json"
LARGE_IMAGES = "1920×1080 upsampled", "1920×1080 mosaic", "4000×3000 mosaic"
LARGE_MEMORY = "4000×3000 mosaic", "6000×4000 mosaic", "6000×4000 noise"
LEARNED_CALLS = "saliency", "cut", "crop", "batch of 200"

CPU = {
    # test_fast.py
    "rncw, 400×300": require_at_least(17, 24),
    "rc, 400×300": require_at_least(10, 20),
    "hc, 400×300": require_at_least(80, 150),
    **expand_cases("{}, 1920×1080", ("rncw", "rc"), require_at_least(8, 15)),
    **expand_cases("{}, numba against cpu", ("rncw", "hc"), require_at_most(1.3)),
    "batch rncw, two cores against one": require_at_least(1.8),
    **expand_cases("rncw, {}, two cores against one", LARGE_IMAGES, require_at_least(1.4, 1.8)),
    "rncw, time per pixel at 24 MP": require_at_most(2, 1.5),
    **expand_cases("rncw, {}, peak memory", LARGE_MEMORY, require_at_most(64, 32)),
    # test_features.py
    **expand_cases("{}, 800×600", ("gbvs", "itti"), require_at_most(0.25)),
    "bms, 800×600": require_at_most(10),
    "sr, 400×300": require_at_least(1, 2),
    # test_learned.py
    **expand_cases("learned, {}", LEARNED_CALLS, require_at_most(1.6)),
    **expand_cases("learned, saliency, {}", ("64×64", "1920×1080", "noise"), require_at_most(1.6)),
    # test_subject.py
    "subject": require_at_most(2, 1.2),
    "subject-dino, one core": require_at_most(90, 45),
    "cut, subject, IoU on ECSSD": require_at_least(0.86, 0.88),
    "cutout, 12 MP": require_at_most(1),
    # test_apnet.py
    "apnet, against float32 apnet": require_at_least(2),
    "apnet-dino, against float32 apnet": require_at_least(15),
    # test_photos.py
    "cut, rc, IoU": require_at_least(0.71),
    **expand_cases("cut, {}, with its map", ("rc", "rncw", "learned"), require_at_most(0.75)),
    **expand_cases("crop, {}, 12 MP plain", ("subject", "rncw"), require_at_most(1.3)),
    **expand_cases(
        "crop, {}, 12 MP Display P3, rotated", ("subject", "rncw"), require_at_most(1.3)
    ),
    **expand_cases(
        "saliency, 12 MP {}", ("Display P3", "Display P3, rotated"), require_at_most(1.5, 1.2)
    ),
    "rejecting 900 MP": require_at_most(1),
    "rejecting 900 MP, peak memory": require_at_most(300),
    # test_crops.py
    "crop 1:1, subject": require_at_least(93, 95),
    "crop 9:16, subject": require_at_least(80, 83),
    "crop 3:1, subject": require_at_least(68, 72),
    "faces intact at 1:1, subject": require_at_least(97, 99),
    "faces intact at 16:9, subject": require_at_least(88, 95),
    "people kept at 16:9, subject": require_at_least(45),
    "boxes that noise moves by over 5%": require_at_most(2, 0),
    "horizontal bias, over mirrored pairs": require_at_most(0),
    # test_video.py
    "video, jumps within a shot": require_at_most(0),
    **expand_cases("video, motion on static scenes, noise {}", (4, 16), require_at_most(0)),
    "video, frames with the whole subject": require_at_least(95, 99),
    "video, 1080p, against a center crop": require_at_most(1.5, 1.15),
    "video, peak memory at 10× the length": require_at_most(1.2),
    # test_metrics.py
    "all object metrics, 400×300": require_at_least(5),
    "AUC-Judd, NSS, CC, SIM and KL, 800×600": require_at_least(5),
    **expand_cases("MIC, n = {}", (4096, 20_000), require_at_least(5)),
    "evaluate, 1,000 ECSSD maps": require_at_least(10, 20),
    "evaluate's memory at 10× the photos": require_at_most(1),
    # test_commands.py
    "import colorsal, after NumPy": require_at_most(50),
    "colorsal map, first run": require_at_most(2.5, 1),
    "colorsal map, 400×300": require_at_most(1, 0.5),
    # test_batch.py
    **expand_cases("{}, 1,000 photos", BATCH_COMMANDS, require_at_least(200, 300)),
    **expand_cases("{}, 5,000 photos", BATCH_COMMANDS, require_at_least(200, 300)),
}

PROCESSOR_CLASSES = "AVX-512", "AVX2"

# Regression floors, in the order of PROCESSOR_CLASSES: the measured figure less a noise margin.
# A figure that is not listed has its threshold as its floor on both classes.
FLOORS = {
    "rncw, 400×300": (15, 7.5),
    "rc, 400×300": (14, 7),
    "hc, 400×300": (160, 80),
    **expand_cases("{}, 1920×1080", ("rncw", "rc"), (12, 8)),
    "batch rncw, two cores against one": (1.6, 1.6),
    "bms, 800×600": (10, 18),
    "sr, 400×300": (1, 0.8),
    **expand_cases("learned, {}", LEARNED_CALLS, (1.8, 1.8)),
    **expand_cases("learned, saliency, {}", ("64×64", "1920×1080", "noise"), (2.4, 2.4)),
    "subject": (2.4, 3.6),
    "subject-dino, one core": (95, 170),
    "apnet, against float32 apnet": (2.3, 0.9),  # AVX2 has no bfloat16
    "apnet-dino, against float32 apnet": (15, 5),
    **expand_cases("crop, {}, 12 MP plain", ("subject", "rncw"), (1.4, 1.4)),
    **expand_cases("crop, {}, 12 MP Display P3, rotated", ("subject", "rncw"), (1.4, 1.4)),
    **expand_cases("saliency, 12 MP {}", ("Display P3", "Display P3, rotated"), (2.2, 2.2)),
    "evaluate, 1,000 ECSSD maps": (5.2, 5.2),
    **expand_cases("{}, 1,000 photos", BATCH_COMMANDS, (200, 100)),
    **expand_cases("{}, 5,000 photos", BATCH_COMMANDS, (200, 100)),
    "cut --method subject --transparent, 1,000 photos": (105, 50),
    "cut --method subject --transparent, 5,000 photos": (120, 60),
}


def detect_processor_class():
    """Return "AVX-512" if this processor has it, and otherwise "AVX2"."""
    from llvmlite.binding import get_host_cpu_features

    return "AVX-512" if get_host_cpu_features().get("avx512bw") else "AVX2"


def get_floor(name, target, processor_class):
    if name not in FLOORS:
        return target.threshold
    return FLOORS[name][PROCESSOR_CLASSES.index(processor_class)]


GPU = {
    "batch rncw, cuda against all cores": require_at_least(4, 8),
    "batch rncw, device arrays": require_at_least(10_000, 20_000),
    "hc, a stack on the device": require_at_least(120_000, 200_000),
    **expand_cases("rncw, {} 4K, against one core", ("sharp", "enlarged"), require_at_least(2, 10)),
    "contrast stage, 4K, against one core": require_at_least(20),
}
