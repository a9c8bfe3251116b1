import os

import pytest

from colorsal._cli import chart_worker, charts


def write_verbose_chart(data, path):
    os.write(2, b"missing glyph\n" * 20_000)  # exceeds a pipe's buffer
    path.write_bytes(data)


@pytest.mark.parametrize("has_semaphores", [True, False])
def test_large_stderr_output_does_not_deadlock(tmp_path, monkeypatch, has_semaphores):
    def raise_unsupported(*_):
        raise NotImplementedError

    if not has_semaphores:
        monkeypatch.setattr(chart_worker, "ProcessPoolExecutor", raise_unsupported)
    data = bytes(1_000_000)
    with chart_worker.open_chart_renderer(tmp_path, in_background=True) as render:
        render(write_verbose_chart, data, "a.png")
        render(write_verbose_chart, data, "b.png")
    assert (tmp_path / "a.png").read_bytes() == (tmp_path / "b.png").read_bytes() == data


def test_missing_glyphs_are_reported_once(tmp_path, capsys):
    with charts.open_chart(tmp_path / "a.png", 2, 1, pdf=True) as figure:
        figure.text(0, 0, "とても長い名前 \N{EGYPTIAN HIEROGLYPH A001}")
    assert capsys.readouterr().err == "a.png: no installed font has all characters of the labels\n"
