"""Find images by name in a directory or an archive, as `--images` gives them."""

from collections.abc import Callable
from pathlib import Path

from ...engine.errors import BirchlogError
from ...store.items.archives import is_archive_path, list_member_locators
from .shards import create_shard


def create_image_locator(root: Path) -> Callable[[str], str]:
    """Return a function from an image's path within `root` to its locator.

    In an archive, the path may also start below the directory that was packed. A name that the
    archive lacks gets a path that does not exist.

    Raises:
        BirchlogError: `root` is neither a directory nor a valid archive.
    """
    resolved = root.resolve()
    if root.is_dir():
        return lambda name: str(resolved / name.replace("\\", "/"))
    if not (root.is_file() and is_archive_path(root)):
        raise BirchlogError(f"There is no directory or archive {root}. Correct --images.")
    locators = list_member_locators(create_shard(root).file)
    top_directories = {name.partition("/")[0] for name in locators} - {"__MACOSX"}
    prefix = f"{top_directories.pop()}/" if len(top_directories) == 1 else ""

    def locate_member(name: str) -> str:
        name = name.replace("\\", "/").removeprefix("./")
        return locators.get(name) or locators.get(prefix + name, f"{resolved}/{name}")

    return locate_member
