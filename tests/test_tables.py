import io
from contextlib import redirect_stdout
from xml.etree import ElementTree

import numpy as np
import pytest

from tinygrad_edu.tables import PrintsAsTable, Table, printable


class Report(PrintsAsTable):
    def table(self):
        return Table(["δ", "error"], [["y − t", 0.5], ["σ(z)", 12]], title="Δw ≤ η", note="blå ✓")


def printed(value, encoding):
    console = io.TextIOWrapper(io.BytesIO(), encoding=encoding, newline="\n")
    with redirect_stdout(console):
        print(value() if callable(value) else value, flush=True)
    return console.buffer.getvalue().decode(encoding)


def test_text_aligns_left_and_numbers_right():
    table = Table(["name", "mean"], [["a", np.float32(0.1)], ["longer", "1e-12"], ["c", "-"]])
    assert str(table).splitlines() == [
        "name     mean",
        "------  -----",
        "a         0.1",
        "longer  1e-12",
        "c           -",
    ]


def test_wide_characters_and_line_breaks_keep_the_columns():
    lines = printed(Table(["a", "b"], [["猫猫", "x"], ["c\nd", "y"]]), "utf-8").splitlines()
    assert lines[2:] == ["猫猫  x", "c d   y"]


def test_symbols_are_spelled_out_before_the_columns_are_aligned():
    assert printed(Report(), "ascii").splitlines() == [
        "Deltaw <= eta",
        "delta     error",
        "--------  -----",
        "y - t       0.5",
        "sigma(z)     12",
        "bl\\xe5 ok",
    ]


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [("utf-8", "δ₁ × å"), ("cp1252", "delta1 × å"), ("ascii", "delta1 x \\xe5")],
)
def test_only_what_the_console_lacks_is_spelled_out(encoding, expected):
    assert printed(lambda: printable("δ₁ × å"), encoding) == expected + "\n"


@pytest.mark.parametrize("stdout", [None, io.StringIO()])
def test_a_stream_without_an_encoding_gets_the_symbols(stdout):
    with redirect_stdout(stdout):
        assert printable("δ") == "δ"


def test_html_shows_text_as_typed():
    name = '<b>"a" & $x$</b>'
    page = ElementTree.fromstring(Table([name], [[name]], title=name, note=name)._repr_html_())
    assert list(page.itertext()) == [name] * 4


def test_notebooks_get_the_symbols_whatever_the_console():
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding="ascii")):
        assert ">δ</th>" in Report()._repr_html_()


def test_a_table_may_have_no_rows():
    assert str(Table(["a", "bc"], [])) == "a  bc\n-  --"
