"""The options that several commands share, so that each is spelled and explained once."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..engine.errors import BirchlogError


def check_project_argument(path: Path) -> Path:
    """Return `path`, or raise BirchlogError that names the project if it is a source."""
    from ..store.factory import is_project

    if path.exists() and not is_project(path):
        from ..sources.project_lookup import find_project_for_source

        if project := find_project_for_source(path):
            raise BirchlogError(f"{path} is not a project. Did you mean {project}?")
    return path


def create_completer(*words: str) -> Callable[[], list[str]]:
    """Return a shell completion of `words`, for an option that takes other values too."""
    return lambda: list(words)


ProjectPath = Annotated[
    Path,
    Argument(metavar="PROJECT", callback=check_project_argument, help="The project's directory."),
]
At = Annotated[
    int | None, Option("--at", metavar="N", help="The project as it was after event N of its log.")
]

Clusters = Annotated[
    int | None,
    Option("-k", "--clusters", min=1, metavar="N", help="How many clusters to start with."),
]
Method = Annotated[
    str | None,
    Option(
        "--method",
        metavar="NAME",
        help="guided (the default), paper, hmrf or module:name.",
        autocompletion=create_completer("guided", "paper", "hmrf"),
    ),
]
Strategy = Annotated[
    str | None,
    Option(
        "--strategy",
        metavar="NAME",
        help="For paper and hmrf: 1 to 6 (the default) or module:name.",
        autocompletion=create_completer(*"123456"),
    ),
]
Selector = Annotated[
    str | None,
    Option(
        "--selector",
        metavar="NAME",
        help="What to show next: variance (the default), margin, herding, random or module:name.",
        autocompletion=create_completer("variance", "margin", "herding", "random"),
    ),
]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="Seed of every random choice.")]

Images = Annotated[
    Path | None,
    Option("--images", metavar="DIR", help="The directory or archive with a file's images."),
]
Embedder = Annotated[
    str | None,
    Option(
        "--embedder",
        metavar="NAME",
        help="Images: siglip2-dinov2 (the default), dinov2, dinov2-fast or rgsift. Texts: "
        "minilm (the default) or minilm-multilingual. Either: hf:NAME, a Hugging Face model or "
        "its directory.",
        autocompletion=create_completer(
            "siglip2-dinov2", "dinov2", "dinov2-fast", "rgsift", "minilm", "minilm-multilingual"
        ),
    ),
]
Weights = Annotated[
    Path | None,
    Option("--weights", metavar="DIR", help="A directory with a copy of the embedder's model."),
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Do the heavy work on this Dask cluster."),
]

IdColumn = Annotated[
    str | None, Option("--id-column", metavar="NAME", help="The column with each item's id.")
]
ImageColumn = Annotated[
    str | None, Option("--image-column", metavar="NAME", help="The column with image paths.")
]
TextColumn = Annotated[
    str | None, Option("--text-column", metavar="NAME", help="The column with text to show.")
]
LabelColumn = Annotated[
    str | None, Option("--label-column", metavar="NAME", help="The column with known labels.")
]
Features = Annotated[
    str | None,
    Option("--features", metavar="NAMES", help="The feature columns, such as 'a,b' or 'emb_*'."),
]
Encoding = Annotated[
    str, Option("--encoding", metavar="NAME", help="A text table's encoding, such as cp1252.")
]
Recluster = Annotated[
    bool, Option("--recluster/--no-recluster", help="Bring the predictions up to date afterwards.")
]
Classes = Annotated[
    str | None,
    Option(
        "--classes",
        metavar="NAMES",
        help="Class names such as 'cat,dog', or a file with one 'name' or 'name: "
        "description' a line.",
    ),
]
