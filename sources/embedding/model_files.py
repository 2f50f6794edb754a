"""Find a model's file: in the user's directory, or at a pinned revision on Hugging Face."""

import errno
import io
from dataclasses import dataclass
from pathlib import Path
from threading import RLock
from typing import Any

from ...engine.errors import BirchlogError
from ...engine.events import Origin
from ...store.items.images import compute_fingerprint
from ...store.progress import ProgressCallback, ignore_progress

UNWRITABLE_ERRORS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class ModelFile:
    """One file of a model repository, pinned to a revision and to its XXH3-128 checksum."""

    repository: str
    revision: str
    name: str
    size_megabytes: int
    checksum: str

    def locate(
        self, directory: Path | None, on_progress: ProgressCallback = ignore_progress
    ) -> Path:
        """Return the file's path, downloading it if it is not cached or the cached one is corrupt.

        Args:
            directory: The user's own copy: the file, its directory, or a directory with a
                subdirectory for each model. None means the hub's cache.
            on_progress: Receives the progress of a download.

        Raises:
            BirchlogError: The file is not in `directory`, or it cannot be downloaded.
        """
        if directory is not None:
            path = self._get_local_path(directory)
            if not path.is_file():
                raise BirchlogError(f"There is no {self.name} of {self.repository} at {directory}.")
            return path
        from huggingface_hub import try_to_load_from_cache  # 100 ms.

        cached = try_to_load_from_cache(self.repository, self.name, revision=self.revision)
        if isinstance(cached, str) and compute_fingerprint(cached) == self.checksum:
            return Path(cached)
        path = self._download(on_progress, replace=isinstance(cached, str))
        if compute_fingerprint(path) != self.checksum:
            raise BirchlogError(f"The download of {self.name} is corrupt. {self._manual_steps}")
        return path

    def is_present(self, directory: Path | None) -> bool:
        """Return whether the file is in `directory` or, for None, in the hub's cache."""
        if directory is not None:
            return self._get_local_path(directory).is_file()
        from huggingface_hub import try_to_load_from_cache

        return isinstance(
            try_to_load_from_cache(self.repository, self.name, revision=self.revision), str
        )

    def locate_with_checksum(
        self, directory: Path | None, on_progress: ProgressCallback = ignore_progress
    ) -> tuple[Path, str]:
        """Return the path from `locate`, and its checksum. The file is hashed only once."""
        path = self.locate(directory, on_progress)
        return path, self.checksum if directory is None else compute_fingerprint(path)

    def locate_verified(self, directory: Path | None, expected_checksum: str) -> Path:
        """Return the path from `locate`, if the file is the one that a project has recorded.

        Raises:
            BirchlogError: It is missing, or does not have the `expected_checksum`.
        """
        path, checksum = self.locate_with_checksum(directory)
        if checksum != expected_checksum:
            raise BirchlogError(
                f"{path} is not the model that made this project's features, so new features "
                "would not match them. Give the directory of that model with --weights."
            )
        return path

    @property
    def model_name(self) -> str:
        """The repository without its owner, which names the model's subdirectory of `--weights`."""
        return self.repository.rpartition("/")[2]

    def _get_local_path(self, directory: Path) -> Path:
        if (directory / self.model_name).is_dir():
            return directory / self.model_name / self.name
        return directory / self.name if directory.is_dir() else directory

    @property
    def _manual_steps(self) -> str:
        url = f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{self.name}"
        return (
            f"On a machine with a network, fetch {url} ({self.size_megabytes:,} MB), copy it into "
            f"DIRECTORY/{self.model_name}/ here, and add --weights DIRECTORY."
        )

    def _download(self, on_progress: ProgressCallback, *, replace: bool) -> Path:
        from huggingface_hub import hf_hub_download

        stage = f"Downloading {self.repository} ({self.size_megabytes:,} MB, once)"
        on_progress(stage)
        try:
            return Path(
                hf_hub_download(
                    self.repository,
                    self.name,
                    revision=self.revision,
                    force_download=replace,
                    tqdm_class=create_progress_bar_class(stage, on_progress),
                )
            )
        except Exception as error:  # Each of the hub's transports has its own kinds of error.
            check_cache_error(error)
            raise BirchlogError(
                f"Could not download the model {self.repository} ({type(error).__name__}). "
                f"{self._manual_steps}"
            ) from error


def create_progress_bar_class(stage: str, on_progress: ProgressCallback) -> Any:
    """Return a `tqdm_class` for the hub, which reports bytes to `on_progress` and draws nothing."""
    from tqdm import tqdm

    class ProgressAdapter(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: object, **options: object) -> None:
            super().__init__(*arguments, **options | {"file": io.StringIO()})

        def display(self, *_: object, **__: object) -> None:
            if self.unit == "B" and (self.total or self.n):  # Another bar counts files.
                on_progress(stage, int(self.n), self.total)

    # The default lock is a named semaphore, which is reported as leaked when the TUI exits.
    ProgressAdapter.set_lock(RLock())
    return ProgressAdapter


def check_cache_error(error: Exception) -> None:
    """Raise BirchlogError if the download's `error` means that the hub's cache is unwritable."""
    from huggingface_hub import constants

    if isinstance(error, OSError) and error.errno in UNWRITABLE_ERRORS:
        raise BirchlogError(
            f"Cannot write to the model cache {constants.HF_HUB_CACHE}: {error.strerror}. "
            "Set HF_HUB_CACHE to a writable directory with enough space."
        ) from error


def find_weights_directory(origin: Origin, weights: Path | None) -> Path | None:
    """Return `weights`, else the directory that `origin` records if it exists, else None."""
    if weights is None and "weights" in origin.settings:
        recorded = Path(origin.settings["weights"])
        return recorded.resolve() if recorded.exists() else None
    return weights.resolve() if weights else None
