"""Compile the engine's inner loops with numba, and cache their machine code.

Kernels use neither fastmath nor numba's threads, so they give the same bits on every CPU and may be
called from several threads at once.
"""

import atexit
import json
import os
import re
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import platformdirs
import xxhash

ENGINE_DIRECTORY = Path(__file__).parents[1]
COMPILED_DECORATOR = re.compile(rb"\n@(kernel|vector_operation)")
CHECKSUM_FILE = "checksums.json"
MIN_FREE_BYTES = 64 << 20
"""numba raises an error if it cannot save a kernel, so a nearly full disk is not used."""

_config_lock = threading.Lock()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` as compiled by numba on its first call, or loaded from the cache."""
    # numba reads its global setting while it decorates, and threads may import kernels at once.
    with _config_lock:
        directory, default_directory = prepare_cache_directory(), numba.config.CACHE_DIR
        compile_lazily = numba.njit(
            nogil=True, error_model="numpy", no_cfunc_wrapper=True, cache=directory is not None
        )
        numba.config.CACHE_DIR = str(directory)
        try:
            return cast(Function, compile_lazily(function))
        finally:
            numba.config.CACHE_DIR = default_directory


@cache
def prepare_cache_directory() -> Path | None:
    """Return the verified directory for compiled kernels, or None if none is writable.

    Its name is a hash of all kernels, because numba does not notice a change in a called one.
    """
    sources = (path.read_bytes() for path in sorted(ENGINE_DIRECTORY.rglob("*.py")))
    digest = xxhash.xxh3_64_hexdigest(b"".join(filter(COMPILED_DECORATOR.search, sources)))
    parents = [ENGINE_DIRECTORY / "__pycache__", platformdirs.user_cache_path("birchlog")]
    if numba.config.CACHE_DIR:
        parents.insert(0, Path(numba.config.CACHE_DIR))
    for parent in parents:
        directory = parent / f"kernels-{digest}"
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            if os.access(directory, os.W_OK) and shutil.disk_usage(directory).free > MIN_FREE_BYTES:
                _remove_damaged_files(directory)
                atexit.register(_remove_damaged_files, directory)
                return directory
    return None


def _remove_damaged_files(directory: Path) -> None:
    """Delete each cache file whose checksum has changed, and record the checksums of new ones.

    numba would execute damaged machine code. It replaces a file by renaming, so a new version has
    a new inode, and is only checked for being a complete pickle.
    """
    recorded: dict[str, str] = {}
    with suppress(OSError, ValueError, TypeError):
        recorded = dict(json.loads((directory / CHECKSUM_FILE).read_bytes()))
    checksums = {}
    for path in directory.glob("*/*.nb[ic]"):
        with suppress(OSError), path.open("rb") as file:
            key, content = f"{path.name}:{os.fstat(file.fileno()).st_ino}", file.read()
            checksum = xxhash.xxh3_64_hexdigest(content)
            if recorded.get(key, checksum) == checksum and content.endswith(b"."):
                checksums[key] = checksum
            else:
                path.unlink()
    if checksums != recorded:
        with suppress(OSError):
            (directory / CHECKSUM_FILE).write_text(json.dumps(checksums))
