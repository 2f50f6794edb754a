"""Helpers that write archives, and encode images."""

import io
import tarfile
import zipfile

import numpy as np
from PIL import Image

TAR_MODES = {".tar": "w", ".gz": "w:gz", ".bz2": "w:bz2", ".xz": "w:xz", ".zst": "w:zst"}


def write_archive(path, members, **options):
    """Write the (name or TarInfo, content) pairs `members` in the format that `path` names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", options.get("method", zipfile.ZIP_DEFLATED)) as archive:
            for name, content in members:
                archive.writestr(name, content)
        return path
    with tarfile.open(path, TAR_MODES[path.suffix], **options) as archive:
        for name, content in members:
            info = tarfile.TarInfo(name) if isinstance(name, str) else name
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


def encode_noise(seed, side=16):
    """Return a PNG of random pixels."""
    pixels = np.random.default_rng(seed).integers(256, size=(side, side, 3), dtype=np.uint8)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return buffer.getvalue()


def list_files(directory):
    """Return the (relative path, content) pairs of the files under `directory`."""
    files = sorted(file for file in directory.rglob("*") if file.is_file())
    return [(file.relative_to(directory).as_posix(), file.read_bytes()) for file in files]
