"""The public surface of the package. .importlinter checks its layers."""

import re
import subprocess
import sys

import pytest

from tests.support import ROOT

PUBLIC_MODULES = [
    name
    for path in sorted(ROOT.glob("colorsal/**/*.py"))
    if "._"
    not in (
        name := ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    )
]

# Each name in the manual of release 0.1.0.
RELEASED_NAMES = """
    apnet.density apnet.load apnet.training.train crop cut data.SAMPLE_PHOTO datasets.load
    dropin.CutObjs dropin.StaticSaliency evaluation.Maps evaluation.evaluate fast.batch fast.hc
    fast.rc fast.rncw fast.segment features.gbvs features.itti methods.METHODS metrics.nss
    metrics.object_scores priors.ColorPrior.apply priors.color_codes saliency
    studies.ablation.ablate studies.color.differences.difference studies.color.gray_twin
    studies.color.study studies.color.viewing_list studies.importance.measure studies.mic
    studies.popout.competition studies.popout.detectability studies.popout.render
    studies.popout.trial_list studies.weight_search.fit
"""


def test_only_the_command_line_prints_or_plots():
    pattern = re.compile(
        r"^(?!\s*(>>>|\.\.\.)).*(\bprint\(|matplotlib\.(figure|pyplot))", re.MULTILINE
    )
    packages = {
        path.relative_to(ROOT).parts[1]
        for path in ROOT.glob("colorsal/**/*.py")
        if pattern.search(path.read_text("utf-8"))
    }
    assert packages == {"_cli"}


@pytest.mark.parametrize("name", PUBLIC_MODULES)
def test_a_public_module_is_in_the_manual(name):
    manual = " ".join(page.read_text("utf-8") for page in ROOT.glob("docs/**/*.md"))
    assert re.search(rf"(`|colorsal\.){name.removeprefix('colorsal.')}\b", manual)


def test_released_names_work_after_a_bare_import():
    pytest.importorskip("torch")
    script = "import colorsal; " + "; ".join(f"colorsal.{name}" for name in RELEASED_NAMES.split())
    subprocess.run([sys.executable, "-c", script], check=True)
