"""Saving pictures and pages."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

PathLike = str | os.PathLike[str]


def save(path: PathLike, formats: Mapping[str, Callable[[], str | bytes]]) -> Path:
    """Write the format that `path`'s ending names. A save that fails leaves an old file whole."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in formats:
        raise ValueError(
            f"Cannot tell a format from the ending of {path.name!r}. "
            f"End the name in one of {', '.join(formats)}."
        )
    target = path.resolve()  # write through a link, not over it
    if not target.parent.is_dir():
        raise FileNotFoundError(
            f"Cannot save {path.name}: the folder {path.parent} does not exist. Create it first."
        )
    if target.is_dir():
        raise IsADirectoryError(f"Cannot save {path}: it is a folder. Choose another name.")
    content = formats[path.suffix.lower()]()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, "draft")
        draft.write_bytes(content.encode("utf-8") if isinstance(content, str) else content)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    return path
