"""The docstrings, and the examples and links of the manual."""

import doctest
import inspect
import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from colorsal.data import SAMPLE_PHOTO
from colorsal.evaluation import Source
from colorsal.methods import METHODS
from tests.support import ROOT, load_sample, write_image

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(ROOT.glob("colorsal/**/*.py"))
}
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("docs/how-to/*.md")])

# The functions that follow a paper, by their public module.
FUNCTIONS_WITH_REFERENCES = {
    "colorsal": "saliency",
    "colorsal.apnet": "density load",
    "colorsal.apnet.training": "train",
    "colorsal.dropin": "GetFT GetHC GetLC GetRC GetSR SegmentImage SmoothByHist",
    "colorsal.fast": "hc rc rncw segment",
    "colorsal.features": "gbvs itti",
    "colorsal.metrics": """auc_borji auc_judd cc e_adaptive e_max e_mean emd f_adaptive f_max f_mean
        information_gain kl log_likelihood mae nss
        roc_area s_measure shuffled_auc sim weighted_f""",
    "colorsal.priors": "color_codes",
    "colorsal.studies": "mic",
    "colorsal.studies.ablation": "ablate",
    "colorsal.studies.color": "gray_twin study viewing_list",
    "colorsal.studies.color.differences": "difference",
    "colorsal.studies.importance": "measure",
    "colorsal.studies.popout": "competition detectability render trial_list",
    "colorsal.studies.weight_search": "fit",
}


def import_or_skip(name):
    if name.startswith(("colorsal.apnet", "colorsal.studies.ablation")):
        pytest.importorskip("torch")
    return import_module(name)


def list_public_members(module):
    """Return the functions and classes that a module exports, or defines without an underscore."""
    defined = [
        n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
    ]
    names = {
        name for name in [*defined, *getattr(module, "__all__", [])] if not name.startswith("_")
    }
    members = [getattr(module, name) for name in sorted(names)]
    return [member for member in members if inspect.isfunction(member) or inspect.isclass(member)]


def parse_sections(documented):
    doc = inspect.cleandoc(documented.__doc__ or "")
    summary, *parts = re.split(r"^(\w+)\n-{3,}\n", doc, flags=re.MULTILINE)
    return {"Summary": summary, **dict(zip(parts[::2], parts[1::2], strict=True))}


def find_missing_sections(function):
    """Return what is missing from the docstring of a function or method."""
    sections, signature = parse_sections(function), inspect.signature(function)
    headings = re.findall(r"^(\S.*?)(?: : .*)?\n {4}\S", sections.get("Parameters", ""), re.M)
    described = {name.strip("* ") for heading in headings for name in heading.split(",")}
    is_method = "." in function.__qualname__
    # A method may be shown in the example of its class, or of the function that makes the object.
    source = Path(inspect.getsourcefile(function)).read_text("utf-8")
    is_shown = is_method and re.search(rf"(>>>|\.\.\.) .*\.{function.__name__}\(", source)
    requirements = {
        "a summary": sections["Summary"].strip(),
        "the right Parameters": described == set(signature.parameters) - {"self"},
        "Returns": re.match(r"\S.*\n {4}\S", sections.get("Returns", ""))
        or (is_method and signature.return_annotation is None),
        "an example": ">>>" in sections.get("Examples", "") or is_shown,
    }
    return [
        f"{function.__qualname__} lacks {requirement}"
        for requirement, is_met in requirements.items()
        if not is_met
    ]


def list_methods(cls):
    """Skip methods that only implement the protocol `Source`, where they are described."""
    inherited = set(vars(Source)) if cls is not Source and hasattr(cls, "map") else set()
    members = (getattr(cls, name) for name in vars(cls) if name[0] != "_" and name not in inherited)
    return [member for member in members if inspect.isfunction(member) or inspect.ismethod(member)]


@pytest.mark.parametrize("name", [name for name in SOURCES if "._" not in name])
def test_public_names_are_documented(name):
    module, problems = import_or_skip(name), []
    for member in list_public_members(module):
        if inspect.isclass(member):
            if not {"Parameters", "Attributes"} & set(parse_sections(member)):
                problems.append(f"{member.__name__} lacks Parameters or Attributes")
            problems += [
                problem
                for method in list_methods(member)
                for problem in find_missing_sections(method)
            ]
        else:
            problems += find_missing_sections(member)
    for function in FUNCTIONS_WITH_REFERENCES.get(name, "").split():
        if not re.search(
            r"\(\d{4}\)", parse_sections(getattr(module, function)).get("References", "")
        ):
            problems.append(f"{function} lacks References")
    assert module.__doc__
    assert problems == []


@pytest.mark.parametrize("name", [n for n, p in SOURCES.items() if ">>>" in p.read_text("utf-8")])
def test_docstring_examples(name):
    module = import_or_skip(name)
    if name.startswith("colorsal.apnet"):
        hub = import_module("colorsal._models.hub")
        try:
            hub.download_backbone(hub.DINO)
        except OSError as error:
            pytest.skip(str(error))
    failed, attempted = doctest.testmod(module, globs={})  # as a reader would paste them
    assert attempted > 0
    assert failed == 0


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture
def example_files(tmp_path, monkeypatch):
    """Create small versions of the files that the manual's examples name."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLE_PHOTO, "photo.jpg")
    mask = np.pad(np.full((24, 40), 255, np.uint8), 12)
    for name in ("0001", "0002"):
        write_image(f"photos/{name}.jpg", load_sample(300, 200))
        for dataset in ("ECSSD", "PASCAL-S"):
            write_image(f"{dataset}/images/{name}.jpg", load_sample(64, 48))
            write_image(f"{dataset}/masks/{name}.png", mask)
            write_image(f"preds/{dataset}/{name}.png", np.roll(mask, 2))
    rows = [f"p{n % 2}\t000{n // 2}.jpg\t{940 + 9 * n}\t{520 + 5 * n}" for n in range(2, 6)]
    header = "RECORDING_SESSION_LABEL\timage\tCURRENT_FIX_X\tCURRENT_FIX_Y"
    Path("report.xls").write_text("\n".join([header, *rows]))
    Path("gaze.csv").write_text("scene,Gaze X,Gaze Y,who\n0001,150,90,a\n0002,170,120,a")


@pytest.mark.usefixtures("example_files")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if find_code_blocks(p, "python")], ids=lambda p: p.name
)
def test_the_manuals_examples_run(page):
    names = {}
    for example in find_code_blocks(page, "python"):
        exec(example, names)


@pytest.mark.usefixtures("example_files")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.parent.name == "how-to"], ids=lambda p: p.name
)
def test_the_how_to_commands_run(page, cli):
    commands = re.findall(r"^colorsal (.*)", "".join(find_code_blocks(page, "sh")), re.MULTILINE)
    assert commands
    for command in commands:
        code, _, errors = cli(*shlex.split(command, comments=True))
        assert code == 0, f"{command}: {errors}"


def find_anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in find_anchors(target)):
            broken.append(f"{file}#{anchor}")
    assert broken == []


def test_every_method_is_in_the_manual():
    page = (ROOT / "docs" / "methods.md").read_text("utf-8")
    assert [name for name in METHODS if f"`{name}`" not in page] == []
