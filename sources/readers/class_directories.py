"""Derive class labels from directory names, without the directories that name a split."""

import re
from collections import defaultdict
from collections.abc import Sequence

SPLIT_NAME = re.compile(
    r"(seg_)?(train(ing)?|test(ing)?|val(id(ation)?)?|dev|eval(uation)?|holdout|unlabell?ed)"
    r"([-_ ]?(\d+|set|data|images?|split))?",
    re.IGNORECASE,
)


def derive_labels(relative_paths: Sequence[str]) -> list[str]:
    """Return the label of each file: its directory, or "" if that names no class.

    `Train/cat`, `validation/cat` and `cat/test` beside `cat/train` are all `cat`, and
    `test/1.jpg` has no label. A lone `train` that holds files beside other classes is a class.
    """
    directories = [path.rpartition("/")[0] for path in relative_paths]
    components = {directory: directory.split("/") for directory in set(directories) - {""}}
    children: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for parts in components.values():
        for depth, name in enumerate(parts):
            children[tuple(parts[:depth])].add(name)

    def is_split(parts: list[str], depth: int) -> bool:
        if not SPLIT_NAME.fullmatch(parts[depth]):
            return False
        siblings = children[tuple(parts[:depth])] - {parts[depth]}
        if any(map(SPLIT_NAME.fullmatch, siblings)):
            return True
        is_class_train = parts[depth:] in (["train"], ["Train"]) and bool(siblings)
        return depth == 0 and not is_class_train

    labels = {
        directory: "/".join(name for depth, name in enumerate(parts) if not is_split(parts, depth))
        for directory, parts in components.items()
    }
    return [labels.get(directory, "") for directory in directories]
