"""Word the notices that `sources` returns."""

import shlex
from pathlib import Path

from ..engine.text import format_count, format_names
from ..sources import notices
from .output import print_message

COUNT_TEMPLATES = {
    "resumed": ("Resumed: {} had been read already.", "image"),
    "renamed": ("Changed the ids of {} to follow moved or replaced files.", "item"),
    "removed": ("Left out {} that you removed. Name a file to add it again.", "image"),
    "predicted": ("Did not confirm {}.", "predicted row"),
    "unlabelled": ("Passed over {} without a label.", "row"),
    "overruled": ("This overrules earlier marks on {}.", "item"),
}
"""For each kind of `ItemsCounted`, the message and the noun that it counts."""


def print_notice(notice: notices.Notice) -> None:
    """Print `notice` to standard error."""
    print_message(describe_notice(notice))


def format_command(name: str, *paths: Path | None) -> str:
    """Return the birchlog command `name` with `paths`, quoted for a shell."""
    return shlex.join(["birchlog", name, *map(str, paths)])


def describe_notice(notice: notices.Notice) -> str:
    """Return the message for `notice`."""
    match notice:
        case notices.RolesAssigned(kind, names_by_role):
            roles = (f"{format_names(names)} ({role})" for role, names in names_by_role.items())
            return f"{kind.capitalize()}: {'; '.join(roles)}."
        case notices.SummaryRowSkipped(location):
            return f"Left out {location}, which sums up the others."
        case notices.PathSkipped(path, reason, is_directory=True):
            return f"Skipped the directory {path}: {reason}."
        case notices.PathSkipped():
            return f"Skipped {notice.path}: {notice.reason}."
        case notices.FilesIgnored(count_by_suffix):
            suffixes = (f"{suffix} ({count:,})" for suffix, count in count_by_suffix.items())
            return f"Passed over files that are not named as images: {format_names(suffixes)}."
        case notices.ShardsIgnored(directory, first_name):
            pattern = shlex.quote(f"{directory}/**/*{Path(first_name).suffix}")
            return f"To read the images inside files such as {first_name} instead, give {pattern}."
        case notices.BoxesRead(box_format, box_count, image_count):
            images = format_count(image_count, "image")
            return f"{box_format}: each box is an item, and there are {box_count:,} in {images}."
        case notices.BoxesSkipped(reason, box_count, first_id):
            return (
                f"Left out {format_count(box_count, 'annotation')} ({reason}), such as {first_id}. "
                "An export keeps them as they are."
            )
        case notices.CollectionMatched():
            return "Images are matched by content."
        case notices.ImagesNotFound(source, directory, first_name):
            return (
                f"Images are not shown: {source} names {first_name} and others, but none is in "
                f"{directory}. Give their directory with --images."
            )
        case notices.ItemsCounted():
            template, noun = COUNT_TEMPLATES[notice.kind]
            return template.format(format_count(notice.item_count, noun))
        case notices.LabelsMatched(label_column=None):
            return "Labels are the directory names; files are matched by content."
        case notices.LabelsMatched(label_column, id_column):
            return f"Columns: {id_column or 'the row order'} (id); {label_column} (label)."
        case notices.SimilarNamesFound(groups):
            names = format_names(" and ".join(map(repr, group)) for group in groups)
            return f"These are separate clusters; merge any that are one: {names}."
        case notices.ProjectResumed(project, source):
            command = format_command("add", project, source)
            return f"Resuming {project}. To take in new items: {command}"
        case notices.ProjectCreated(project, item_count, cluster_count):
            items, clusters = (
                format_count(item_count, "item"),
                format_count(cluster_count, "cluster"),
            )
            return f"Made {project}: {items} in {clusters}."
        case notices.LabelsConfirmed(item_count, column):
            return f"Confirmed {format_count(item_count, 'label')} from {column}."
        case notices.LabelsAvailable(project, source, is_partial):
            labels = "directory's labels" if source.is_dir() else "file's labels"
            condition = ", once all images are embedded" if is_partial else ""
            command = format_command("import", project, source)
            return f"If the {labels} are your classes{condition}: {command}"
        case notices.LongEmbeddingExpected(seconds):
            return (
                f"Embedding all images will take roughly {seconds / 60:,.0f} minutes, "
                f"and can be resumed. "
                "--embedder dinov2 is five times faster, but cannot use class names or words."
            )
        case notices.EmbeddingInterrupted():
            return "Stopped. The same command goes on from here."
