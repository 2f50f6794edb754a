"""Records as JSON Lines, for people and programs without birchlog."""

import math
from typing import Any

import msgspec
import numpy as np

from ...engine import events as ev
from .base import Record


class _Changes(msgspec.Struct, forbid_unknown_fields=True):
    rows: list[ev.Index]
    values: list[ev.Index]


def encode_record(record: Record) -> bytes:
    """Return `record` as one line, with each changed label listed."""
    fields = msgspec.to_builtins(record, builtin_types=(bytes,))
    for parent, name in _list_change_fields(fields["event"]):
        rows, values = ev.Changes(**parent[name]).unpack()
        parent[name] = _Changes(rows.tolist(), values.tolist())
    return msgspec.json.encode(fields) + b"\n"


def _list_change_fields(event: dict[str, Any]) -> list[tuple[dict[str, Any], str]]:
    """Return the map and the key of each `Changes` in the fields of `event`."""
    if event.get("type") == ev.ItemsEmbedded.__name__:
        return [(event, "anchors"), (event, "entries")]
    if isinstance(update := event.get("update"), dict):
        return [(update, "labels"), (update, "entries")]
    return []


def decode_json_record(line: bytes) -> Record:
    """Return the record in `line`.

    Raises:
        ValueError: It is not a valid record.
    """
    fields = msgspec.json.decode(line)
    match fields:
        case {"event": dict(event)}:
            for parent, name in _list_change_fields(event):
                changes = msgspec.convert(parent.get(name), _Changes)
                if len(changes.rows) != len(changes.values):
                    raise ValueError(f"The {name} need one value for each row")
                parent[name] = ev.Changes.from_rows(
                    np.array(changes.rows), np.array(changes.values)
                )
            if event.get("objective", 0) is None:  # JSON has no infinity.
                event["objective"] = math.inf
    return msgspec.convert(fields, Record)


def summarize_record(record: Record) -> dict[str, Any]:
    """Return the fields of `record`, with counts in place of data that grows with the project."""
    fields: dict[str, Any] = msgspec.to_builtins(record, builtin_types=(bytes,))
    event = fields["event"]
    for parent, name in _list_change_fields(event):
        del parent[name]["data"]
    event.pop("entry_mapping", None)
    if not math.isfinite(event.get("objective", 0)):
        event["objective"] = None
    for embedding in event.get("embeddings", ()):
        del embedding["vector"]
    if "setup" in event:
        del event["setup"]["grid"], event["setup"]["origin"]["settings"]
    return fields
