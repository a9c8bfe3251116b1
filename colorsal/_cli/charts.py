"""The shared matplotlib style, and atomic writing of charts."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from colorsal._cli import terminal
from colorsal._util import files

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEATURE_COLORS = {"color": "C2", "intensity": "C1", "orientation": "C0"}

_CJK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei"),  # Linux
    *("PingFang SC", "Hiragino Sans", "Arial Unicode MS"),  # macOS
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),  # Windows
)
_STYLE: Any = {
    "text.parse_math": False,  # labels are user input
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
}


@contextmanager
def open_chart(
    path: Path, width: float, height: float, *, pdf: bool = False, **options: Any
) -> Iterator["Figure"]:
    """Yield a figure whose size is in inches. On exit, write a PNG and, with `pdf`, a PDF."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.font_manager import get_font_names

    fonts = ["sans-serif", *filter(set(get_font_names()).__contains__, _CJK_FONTS)]
    with rc_context(_STYLE | {"font.family": fonts}), _summarize_missing_glyphs(path):
        figure = Figure((width, height), **{"dpi": 130, "layout": "constrained", **options})
        yield figure
        with files.open_atomic_writer(path) as file:
            figure.savefig(file, format="png")
        if pdf:
            figure.set_layout_engine("none")  # the layout is already computed
            with files.open_atomic_writer(path.with_suffix(".pdf")) as file:
                figure.savefig(file, format="pdf", metadata={"CreationDate": None})


@contextmanager
def _summarize_missing_glyphs(path: Path) -> Iterator[None]:
    """Print one line in place of matplotlib's warning for each missing glyph."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing from font")
        yield
    glyph_warnings = [w for w in caught if str(w.message).startswith("Glyph ")]
    for warning in caught:
        if warning not in glyph_warnings:
            warnings.warn(warning.message, stacklevel=1)
    if glyph_warnings:
        terminal.print_status(f"{path.name}: no installed font has all characters of the labels")
