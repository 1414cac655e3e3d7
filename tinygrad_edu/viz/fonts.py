"""A font with δ, η and subscripts for Graphviz, also on a machine that has no fonts."""

from __future__ import annotations

import html
import os
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

FONT = "DejaVu Sans,Verdana,sans-serif"  # for an SVG's reader, Verdana is about as wide


@cache
def graphviz_with_fonts() -> Any:
    """The `pygraphviz` module, which now also knows the DejaVu fonts that matplotlib ships.

    Graphviz looks for fonts once, at its first drawing, so this makes that drawing. Its font
    library is older than most systems' settings and complains of them, which is kept quiet.
    """
    import pygraphviz

    matplotlib: Any = find_spec("matplotlib")  # importing it would take longer than the picture
    fonts = Path(matplotlib.origin).parent / "mpl-data" / "fonts" / "ttf"
    before, stderr = os.environ.get("FONTCONFIG_FILE"), os.dup(2)
    with tempfile.TemporaryDirectory() as folder, Path(os.devnull).open("wb") as silence:
        settings = Path(folder, "settings.conf")
        settings.write_text(
            f'<fontconfig><include ignore_missing="yes">{html.escape(before or "fonts.conf")}'
            f"</include><dir>{html.escape(str(fonts))}</dir></fontconfig>",
            encoding="utf-8",
        )
        try:
            os.environ["FONTCONFIG_FILE"] = str(settings)
            os.dup2(silence.fileno(), 2)
            pygraphviz.AGraph(string="graph { a }").draw(format="png", prog="dot")
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
            del os.environ["FONTCONFIG_FILE"]
            if before is not None:
                os.environ["FONTCONFIG_FILE"] = before
    return pygraphviz
