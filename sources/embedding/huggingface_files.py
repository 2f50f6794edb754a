"""Find the files of a Hugging Face model, and check that loading them runs no code of theirs."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import xxhash

from ...engine.errors import BirchlogError
from ...engine.events import Origin
from ...store.items.images import compute_fingerprint
from ...store.progress import ProgressCallback, ignore_progress
from .model_files import check_cache_error, create_progress_bar_class, find_weights_directory

PREFIX = "hf:"
DOWNLOAD_PATTERNS = (
    *("*.json", "*.model", "*.spm", "*vocab.txt", "merges.txt", "bpe.codes"),
    *("model.safetensors", "model-*.safetensors", "*Dense/model.safetensors"),
)
IGNORED_PATTERNS = ("onnx/*", "openvino/*", "coreml/*", "eval/*", "results/*", "checkpoint*/*")
TOKENIZER_PATTERNS = ("tokenizer.json", "*vocab.json", "*vocab.txt", "*.model", "*.spm")
CHECKSUM_PATTERNS = (
    *("config.json", "*processor_config.json", "modules.json", "sentence_bert_config.json"),
    *("*Pooling/config.json", "*Dense/model.safetensors", "merges.txt", *TOKENIZER_PATTERNS),
)
CODE_LOADING_KEY = re.compile(r"_?(attn|experts)_implementation.*")
"""The value of such a key in config.json can name a repository of kernels."""
BUILT_IN_IMPLEMENTATION = re.compile(r"eager|sdpa|None")


@dataclass(frozen=True)
class ModelReference:
    """A model in a local directory, or at a commit on the hub."""

    name: str  # as given to --embedder
    revision: str  # "" for a local model
    directory: Path | None  # None: the Hugging Face cache
    checksum: str

    @classmethod
    def create(cls, name: str, weights: Path | None, on_progress: ProgressCallback) -> Self:
        """Find `name`, which is hf:DIRECTORY or hf:REPOSITORY[@REVISION], and download it if need
        be.

        Args:
            name: The value of --embedder.
            weights: A directory with a copy of the repository, which is used instead of the hub.
            on_progress: Receives the progress of a download.

        Raises:
            BirchlogError: The model is not found, or is not in a safe format.
        """
        location = name.removeprefix(PREFIX)
        if not location:
            raise BirchlogError("--embedder hf:NAME needs a model's name or directory as NAME.")
        if weights:
            path = _find_subdirectory(weights.resolve(), name)
        elif location.startswith(("/", ".", "~")) or Path(location).is_dir():
            path = Path(location).expanduser().resolve()
        else:
            repository, _, revision = location.partition("@")
            path = _download_model(repository, revision or None, on_progress)
            return cls(name, path.name, None, _compute_checksum(path))
        return cls(name, "", path, _compute_checksum(path))

    @classmethod
    def restore(cls, origin: Origin, weights: Path | None) -> Self:
        """Use `weights`, else the recorded directory if it exists, else the recorded commit."""
        directory = find_weights_directory(origin, weights)
        return cls(
            origin.embedder,
            origin.settings.get("revision", ""),
            directory and _find_subdirectory(directory, origin.embedder),
            origin.settings.get("checksum", ""),
        )

    @property
    def settings(self) -> dict[str, str]:
        """What a project records for `restore`."""
        location = (
            {"weights": str(self.directory)} if self.directory else {"revision": self.revision}
        )
        return location | {"checksum": self.checksum}

    @property
    def _repository(self) -> str:
        return self.name.removeprefix(PREFIX).partition("@")[0]

    def find_local_copy(self) -> Path | None:
        """Return the model's directory if no download is needed. Its content is not verified."""
        if self.directory or not self.revision:
            return self.directory
        from huggingface_hub import try_to_load_from_cache
        from huggingface_hub.errors import HFValidationError

        for file in ("model.safetensors", "model.safetensors.index.json"):
            try:
                cached = try_to_load_from_cache(self._repository, file, revision=self.revision)
            except HFValidationError:
                return None
            if isinstance(cached, str):
                return Path(cached).parent
        return None

    def locate(self) -> Path:
        """Return the model's directory, after any download.

        Raises:
            BirchlogError: It is unavailable, or its files are not those that were recorded.
        """
        if self.directory:
            path = self.directory
        elif self.revision:
            with suppress(BirchlogError):  # A complete copy in the cache needs no network.
                if (cached := self.find_local_copy()) and _compute_checksum(
                    cached
                ) == self.checksum:
                    return cached
            path = _download_model(self._repository, self.revision, ignore_progress)
        else:
            raise BirchlogError(
                f"The directory of this project's model, {self.name}, is gone. "
                "Give its new path with --weights."
            )
        if _compute_checksum(path) != self.checksum:
            raise BirchlogError(
                f"{path} is not the model that made this project's features, so new features "
                "would not match them. Give the directory of that model with --weights."
            )
        return path


def has_tokenizer(directory: Path) -> bool:
    """Return whether the model in `directory` has a vocabulary."""
    return any(any(directory.glob(pattern)) for pattern in TOKENIZER_PATTERNS)


def read_json(path: Path) -> Any:
    """Return the content of the file at `path`, or an empty dict if there is none.

    Raises:
        BirchlogError: It is not JSON.
    """
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise BirchlogError(f"{path} is not valid JSON: {error}. Copy that file again.") from error


def _find_subdirectory(directory: Path, name: str) -> Path:
    """Return the subdirectory that is named after the model, as for the built-in ones, if any."""
    subdirectory = directory / Path(name.removeprefix(PREFIX).partition("@")[0]).name
    return subdirectory if (subdirectory / "config.json").is_file() else directory


def _download_model(repository: str, revision: str | None, on_progress: ProgressCallback) -> Path:
    """Return the snapshot's directory in the cache, whose name is the commit."""
    from huggingface_hub import errors, snapshot_download

    stage = f"Downloading {repository}"
    on_progress(f"Looking up {repository}")
    try:
        return Path(
            snapshot_download(
                repository,
                revision=revision,
                allow_patterns=list(DOWNLOAD_PATTERNS),
                ignore_patterns=list(IGNORED_PATTERNS),
                tqdm_class=create_progress_bar_class(stage, on_progress),
            )
        )
    except Exception as error:  # Each of the hub's transports has its own kinds of error.
        check_cache_error(error)
        if isinstance(error, errors.HFValidationError):
            cause = "it is neither a directory nor a name such as facebook/dinov2-base"
        elif isinstance(error, errors.RevisionNotFoundError):
            cause = f"it has no revision {revision}"
        elif isinstance(error, errors.RepositoryNotFoundError):
            cause = "it does not exist, or is private or gated. For those, run `hf auth login`"
        else:
            cause = (
                f"Hugging Face is unreachable or refuses it ({type(error).__name__}). Check the "
                "name, or copy the model's files here and add --weights DIRECTORY"
            )
        raise BirchlogError(f"Could not download the model {repository}: {cause}.") from error


def _compute_checksum(directory: Path) -> str:
    """Check the model in `directory`, and hash the files that determine its features."""
    _check_configuration(directory)
    others = (file for pattern in CHECKSUM_PATTERNS for file in sorted(directory.glob(pattern)))
    files = [*_list_weight_files(directory), *others]
    return xxhash.xxh3_128_hexdigest("".join(map(compute_fingerprint, files)).encode())


def _check_configuration(directory: Path) -> None:
    config = read_json(directory / "config.json")
    if (directory / "adapter_config.json").exists():
        raise BirchlogError(
            f"{directory} holds an adapter. Merge it into its base model, and save the result "
            "with save_pretrained."
        )
    if not config or not isinstance(config, dict):
        raise BirchlogError(f"There is no config.json of a transformers model in {directory}.")
    for key, value in _walk_settings(config):
        names_code = CODE_LOADING_KEY.fullmatch(key) and not BUILT_IN_IMPLEMENTATION.fullmatch(
            str(value)
        )
        if names_code or (
            value and key in ("quantization_config", "transformers_weights", "configuration_files")
        ):
            raise BirchlogError(
                f"{directory / 'config.json'} sets {key}, with which transformers may load code or "
                "other files. birchlog runs only plain models."
            )


def _walk_settings(config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        yield key, value
        if isinstance(value, dict):
            yield from _walk_settings(value)


def _list_weight_files(directory: Path) -> list[Path]:
    """Return the files that transformers would load, if they are all safetensors."""
    if (directory / "model.safetensors").is_file():
        return [directory / "model.safetensors"]
    index = read_json(directory / "model.safetensors.index.json")
    names = sorted(set(index.get("weight_map", {}).values()))
    if not names or not all(re.fullmatch(r"[\w.-]+\.safetensors", name) for name in names):
        raise BirchlogError(
            f"There is no model.safetensors in {directory}. birchlog loads no pickled weights, "
            "such as pytorch_model.bin. If you trust them, convert them with save_pretrained."
        )
    if missing := [name for name in names if not (directory / name).is_file()]:
        raise BirchlogError(f"{directory} lacks {missing[0]}. Copy that file too.")
    return [directory / name for name in names]
