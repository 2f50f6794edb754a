"""Gives each class a key and each cluster a colour. Neither changes while its cluster exists."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from .view_models import Cluster

# Each is legible under black text, and on the light and the dark theme.
CLASS_COLORS = (
    *("#E6605C", "#5BB974", "#6C9EF8", "#F2C94C", "#B784E0", "#45C5C9", "#F2994A", "#F08BC0"),
    *("#A9C940", "#B08968", "#9FB3C8", "#D65DB1", "#2E9E8F", "#C9B6FF", "#FFB4A2", "#9BE3B5"),
    *("#8C8F3F", "#7A7FE0", "#D9C98F", "#A0D8F1", "#CC5A33", "#3F9A3F"),
)


class ClassStyles(msgspec.Struct):
    """The entries of a cluster that is gone are kept, so that an undo restores them."""

    key_by_cluster: dict[int, str] = {}
    color_index_by_cluster: dict[int, int] = {}

    def get_key(self, cluster_number: int) -> str:
        """Return the key of a cluster, or "" if it has none."""
        return self.key_by_cluster.get(cluster_number, "")

    def get_color_index(self, cluster_number: int) -> int:
        """Return the index of a cluster's colour in `CLASS_COLORS`."""
        return self.color_index_by_cluster.get(cluster_number, cluster_number) % len(CLASS_COLORS)

    def get_color(self, cluster_number: int) -> str:
        """Return the colour of a cluster, as "#RRGGBB"."""
        return CLASS_COLORS[self.get_color_index(cluster_number)]

    def assign(self, clusters: Sequence[Cluster], keys: Sequence[str]) -> bool:
        """Give a colour to each of `clusters` that lacks one, and one of `keys` to each class.

        Returns:
            Whether anything changed.
        """
        before = dict(self.key_by_cluster), len(self.color_index_by_cluster)
        self._assign_colors(clusters)
        self._assign_keys([cluster for cluster in clusters if cluster.is_class], keys)
        return before != (self.key_by_cluster, len(self.color_index_by_cluster))

    def _assign_colors(self, clusters: Sequence[Cluster]) -> None:
        indexes = self.color_index_by_cluster
        use_counts = Counter(indexes[c.number] for c in clusters if c.number in indexes)
        for cluster in sorted(clusters, key=lambda cluster: not cluster.is_class):
            if cluster.number not in indexes:
                indexes[cluster.number] = min(range(len(CLASS_COLORS)), key=use_counts.__getitem__)
                use_counts[indexes[cluster.number]] += 1

    def _assign_keys(self, classes: list[Cluster], keys: Sequence[str]) -> None:
        """Prefer a name's letters. Larger classes go first, and a former class's key goes last."""
        assigned = {number: key for number, key in self.key_by_cluster.items() if key in keys}
        class_numbers = {cluster.number for cluster in classes}
        former_by_key = {key: n for n, key in assigned.items() if n not in class_numbers}
        free_keys = [key for key in keys if key not in assigned.values()]
        waiting = sorted((c for c in classes if c.number not in assigned), key=lambda c: -c.size)
        waiting = waiting[: len(free_keys) + len(former_by_key)]
        for list_preferred_keys in (_list_initials, _list_letters):
            for cluster in waiting:
                matches = [key for key in list_preferred_keys(cluster) if key in free_keys]
                if matches and cluster.number not in assigned:
                    assigned[cluster.number] = matches[0]
                    free_keys.remove(matches[0])
        keyless = [cluster for cluster in waiting if cluster.number not in assigned]
        for cluster, key in zip(keyless, [*free_keys, *former_by_key], strict=False):
            if key in former_by_key:
                del assigned[former_by_key[key]]
            assigned[cluster.number] = key
        self.key_by_cluster = assigned


def _list_initials(cluster: Cluster) -> list[str]:
    initial = (cluster.name or "")[:1]
    return [initial.lower(), initial.upper()]


def _list_letters(cluster: Cluster) -> list[str]:
    return [letter for letter in (cluster.name or "").lower() if letter.isalpha()]
