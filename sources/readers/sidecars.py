"""Take labels and captions from the files beside each image of a WebDataset shard."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from ...engine.errors import BirchlogError
from ...engine.text import format_names
from ..source import ReadOptions
from .tables.column_roles import LABEL_NAMES, TEXT_NAMES, find_column, normalize_name

SIDECAR_SUFFIXES = (".cls", ".txt", ".json")
MAX_SIDECAR_BYTES = 1 << 20
MAX_KNOWN_FIELDS = 1000
DIRECTORY_FIELD = "directory"


def get_sample_key(name: str) -> str:
    """Return `name` up to the first dot of its last component, which WebDataset groups by."""
    return name[: name.index(".", name.rfind("/") + 1)]


class SidecarTable:
    """The fields of each sample that may be its label or its text: `cls`, `txt` and `json.KEY`."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        requested = filter(None, (options.label_column, options.text_column))
        self._kept_keys = {*LABEL_NAMES, *TEXT_NAMES, "cls", "txt", *map(normalize_name, requested)}
        self._values_by_field: dict[str, dict[str, str]] = {}
        self._is_kept: dict[str, bool] = {}

    def add(self, id_: str, content: bytes) -> None:
        """Record the sidecar file `id_`. JSON that is not an object has no fields."""
        stem, _, suffix = id_.rpartition(".")
        fields: dict[str, Any] = {}
        if suffix.lower() != "json":
            encoding = self._options.encoding
            fields[suffix.lower()] = content.decode(encoding, "replace").removeprefix("\ufeff")
        else:
            with suppress(msgspec.DecodeError, ValueError, RecursionError):
                record = msgspec.json.decode(content, type=dict[str, Any])
                fields = {f"json.{key}": value for key, value in record.items()}
        for field, value in fields.items():
            if isinstance(value, str | int | float) and self._keeps_field(field):
                self._values_by_field.setdefault(field, {})[stem] = str(value).strip()

    def select_columns(
        self, path: Path, ids: list[str], directory_labels: list[str]
    ) -> dict[str, tuple[str, list[str]]]:
        """Return the field and the values for the roles "label" and "text", where there are any.

        Raises:
            BirchlogError: The options name a field that the source at `path` lacks.
        """
        columns = {field: self._get_column(field, ids) for field in self._values_by_field}
        columns[DIRECTORY_FIELD] = directory_labels
        columns = {field: values for field, values in columns.items() if any(values)}
        fields, options = list(columns), self._options
        label = find_column(path, fields, None, ("cls", *LABEL_NAMES, DIRECTORY_FIELD))
        if label is None and "txt" in columns and _are_classes(columns["txt"]):
            label = "txt"
        # A usual name, such as `label`, stands for whichever field holds the labels.
        if requested := options.label_column:
            named = find_column(path, fields, None, [normalize_name(requested)])
            is_usual = normalize_name(requested) in LABEL_NAMES
            label = named or (label if is_usual else None) or self._raise_missing(path, requested)
        others = [field for field in fields if field != label]
        text = find_column(path, others, None, ("txt", *TEXT_NAMES))
        if requested := options.text_column:
            named = find_column(path, fields, None, [normalize_name(requested)])
            text = named or self._raise_missing(path, requested)
        roles = {"label": label, "text": text}
        return {role: (field, columns[field]) for role, field in roles.items() if field}

    def _keeps_field(self, field: str) -> bool:
        if field in self._is_kept:
            return self._is_kept[field]
        is_kept = normalize_name(field) in self._kept_keys
        if len(self._is_kept) < MAX_KNOWN_FIELDS:
            self._is_kept[field] = is_kept
        return is_kept

    def _get_column(self, field: str, ids: list[str]) -> list[str]:
        """A sidecar may share an image's stem, its whole name, or its WebDataset key."""
        values = self._values_by_field[field]
        return [
            values.get(id_.rpartition(".")[0])
            or values.get(id_)
            or values.get(get_sample_key(id_), "")
            for id_ in ids
        ]

    def _raise_missing(self, path: Path, requested: str) -> str:
        fields = format_names([*self._is_kept, DIRECTORY_FIELD], 20)
        raise BirchlogError(f"No image in {path} has a field {requested!r}. Choose from: {fields}.")


def _are_classes(values: list[str]) -> bool:
    """Return whether `values` are single lines that repeat, unlike captions."""
    filled = list(filter(None, values))
    return 2 * len(set(filled)) <= len(filled) and not any("\n" in value for value in filled)
