import csv
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from colorsal._util import tables

COLUMNS = {"image": "image|file", "x": "x|fixx", "y": "y|fixy"}


def parse_table(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    table = tables.Table(tmp_path / "t.csv", tables.Columns(COLUMNS))
    return table.get_column("image"), *table.parse_numbers("x", "y")


@pytest.mark.parametrize(
    "text",
    [
        "image,x,y\na,1.5,1024\nb,-3,40",
        "\ufeffImage;X;Y\r\na;1,5;1024\r\nb;-3;40\r\n",
        "image\tx\ty\ra\t1.5\t1024\rb\t-3\t40\r",
        'Study, pilot\n\n"Y (px)", fix_x, note, FILE\n1024, 1.5, "so, so", a\n,,,\n40,-3,, b \n\n',
        'sep=,\nimage,x,y,\na,1.5,"1,024",\nimage,x,y\nb,\N{MINUS SIGN}3,4e1,',
        "image\tx\ty\r\na\t1.5\t1024\r\nb\t-3\t40".encode("utf-16"),
        "\ufeffimage\tx\ty\na\t1.5\t1024\nb\t-3\t40".encode("utf-16-be"),
        'image,x,y,note\na,1.5,1024,"two\nlines, or, so"\nb,-3,40,5" wide',
        "image,x,y,fix_y\na,1.5,1024,0\nb,-3,40,0",
        "file,file,x,y\na,a,1.5,1024\nb,b,-3,40",
        "image|x|y\na|1,5|1.024\nb|-3|40",
        'image,x,y\na,"1,5",1 024\nb,-3,+40',
    ],
)
def test_dialects_parse_identically(tmp_path, text):
    assert parse_table(tmp_path, text) == (["a", "b"], [1.5, -3], [1024, 40])


@pytest.mark.parametrize("text", ["image;x;y\na;412.500;96.125", "image,x,y\na,412.500,96.125"])
def test_three_decimal_places_are_not_digit_groups(tmp_path, text):
    assert parse_table(tmp_path, text) == (["a"], [412.5], [96.125])


def test_missing_values_are_nan(tmp_path):
    _, x, y = parse_table(tmp_path, "image,x,y\na,,NaN\nb,NA,.")
    assert all(map(math.isnan, x + y))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image;x;y\na;1,024;7", "line 2: the comma in 1,024 is ambiguous"),
        ("image;x;y\na;512;7\nb;1.024;7", "line 3: the point in 1.024 is ambiguous"),
        ("image\tx\ty\na\t1.024\t1.100", "line 2: the point in 1.024 is ambiguous"),
        ('image,x,y,note\na,1,2,\nb,1,2,"so\nc,3,4,\n', "line 3: unterminated quote"),
        ('image,x,y,note\na,1,2,"so\nb,3,4,"and\n', "line 2: unterminated quote"),
        ('image,x,y,note\na,1,2,"so\nb,3,4,5"\n', "line 2: unterminated quote"),
        ('image,x,y\n"a,1,2\nb,3,4\n', "line 2: unterminated quote"),
        ("image;x;y\na;1,5;7\nb;2.5;7", "line 3: x must be a number, got '2.5'"),
        ("image,x,y\n\na,left,7", "line 3: x must be a number, got 'left'"),
        ("image,x,y\na,1,5,7", "line 2: expected 3 cells, got 4"),
        ("image,x,y\na,1", "line 2: expected 3 cells, got 2"),
        ("image,x,x,y\na,1,2,3", "ambiguous x column"),
        ("a,1,2", "no header with the columns image, x, y"),
        ("image,x,y\né,1,2".encode("latin-1"), "not UTF-8"),
    ],
)
def test_parse_errors_name_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        parse_table(tmp_path, text)


@given(st.lists(st.tuples(st.floats(-1e6, 1e6), st.integers(-9999, 9999)), max_size=5))
def test_write_read_round_trip(tmp_path, rows):
    with tables.open_csv_writer(tmp_path / "w.csv", list(COLUMNS)) as write_row:
        for row in rows:
            write_row(['a "b", c', *row])
    names, x, y = parse_table(tmp_path, (tmp_path / "w.csv").read_bytes())
    assert (names, list(zip(x, y, strict=True))) == (['a "b", c'] * len(rows), rows)


def test_formula_characters_are_escaped(tmp_path):
    with tables.open_csv_writer(tmp_path / "w.csv", ["a"]) as write_row:
        write_row(["=1+1", "@x", " -2", -2.5, "plain"])
    rows = list(csv.reader((tmp_path / "w.csv").read_text().splitlines()))
    assert rows[1] == ["'=1+1", "'@x", "' -2", "-2.5", "plain"]
