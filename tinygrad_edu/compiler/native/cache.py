"""Machine code, kept in memory and in the user's cache folder under a hash of what it computes."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import platformdirs

_loaded: dict[str, Any] = {}  # an engine owns its code's memory, so it must stay
_lock = threading.Lock()
_CHECKSUM = 32  # bytes


def load(content: str, write: Callable[[], str], speed_level: int = 2) -> int:
    """The address of the function "entry" in the code that `write` gives for this `content`."""
    with _lock:
        key = hashlib.sha256((_setting() + content).encode()).hexdigest()
        if key not in _loaded:
            path = folder() / f"{key}.bin"
            machine_code = _read(path) or _save(path, _compile(write(), speed_level))
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _processor())
            engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
            engine.finalize_object()
            _loaded[key] = engine
        return int(_loaded[key].get_function_address("entry"))


def folder() -> Path:
    """Where compiled code is kept, unless TINYGRAD_EDU_CACHE says. It is safe to delete."""
    usual = platformdirs.user_cache_dir("tinygrad_edu", appauthor=False)
    return Path(os.environ.get("TINYGRAD_EDU_CACHE") or usual)


@cache
def _setting() -> str:
    """What machine code depends on besides its graph: this package, LLVM and the processor."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    processor = llvm.get_process_triple(), llvm.get_host_cpu_name(), _features()
    return repr((hashlib.sha256(sources).hexdigest(), llvmlite.__version__, processor))


def _features() -> str:
    with suppress(RuntimeError):  # LLVM cannot list them on every system; the name implies most
        return str(llvm.get_host_cpu_features().flatten())
    return ""


def _processor() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(llvm.get_host_cpu_name(), _features(), jit=True)


def _compile(source: str, speed_level: int) -> bytes:
    processor, module = _processor(), llvm.parse_assembly(source)
    module.triple, module.data_layout = processor.triple, str(processor.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=speed_level)
    options.loop_unrolling = options.loop_vectorization = False  # the kernels have done both
    passes = llvm.create_pass_builder(processor, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(processor.emit_object(module))


def _checksum(path: Path, machine_code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + machine_code).digest()


def _read(path: Path) -> bytes | None:
    """A file's code if it is whole. Running damaged code could crash, or train wrongly."""
    with suppress(OSError):
        content = path.read_bytes()
        if content[:_CHECKSUM] == _checksum(path, content[_CHECKSUM:]):
            return content[_CHECKSUM:]
    return None


def _save(path: Path, machine_code: bytes) -> bytes:
    with suppress(OSError):  # with no cache, the next process compiles again
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_checksum(path, machine_code) + machine_code)
    return machine_code
