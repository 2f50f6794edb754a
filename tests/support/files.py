"""Helpers that snapshot and corrupt files."""


def read_files(directory):
    """Return the bytes of every file under `directory`, by path."""
    return {file: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


def flip_bit(file, offset, bit=0):
    """Invert `bit` of the byte at `offset` in `file`, in place."""
    with file.open("r+b") as stream:
        stream.seek(offset)
        byte = stream.read(1)[0]
        stream.seek(offset)
        stream.write(bytes([byte ^ 1 << bit]))
