"""A checksum of each layer of the state. Times, authors and positions do not affect it."""

import msgspec
import numpy as np
import xxhash

from ..events import Digests
from ..numerics.arrays import Ints
from .neighborhoods import Neighborhoods
from .state import State


def compute_digests(state: State) -> Digests:
    """Return the checksums of the knowledge and the partition of `state`."""
    neighborhood_index = Neighborhoods.from_knowledge(state.knowledge)
    rows = neighborhood_index.members.rows
    by_row = np.argsort(neighborhood_index.rejections[:, 0], kind="stable")
    knowledge = _hash_arrays(
        sorted(state.knowledge.names.items()),
        rows,
        neighborhood_index.members.sizes,
        neighborhood_index.pinned,
        neighborhood_index.rejections[by_row],
        state.knowledge.accepted_cluster[rows],
    )
    # Rows after the last live one are left out, so that undoing `add` restores the digest.
    end = state.row_count - int(state.live[::-1].argmax())
    partition = _hash_arrays(state.threshold, state.labels[:end], state.entries[:end])
    return Digests(knowledge, partition)


def _hash_arrays(header: object, *arrays: Ints) -> str:
    digest = xxhash.xxh3_128(msgspec.msgpack.encode([header, [array.size for array in arrays]]))
    for array in arrays:
        digest.update(np.ascontiguousarray(array, "<i4").ravel().data)
    return digest.hexdigest()
