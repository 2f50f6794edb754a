"""A project's summary as text and as HTML."""

import base64
import html
import io

from ...engine.text import escape_unprintable, format_count, format_names
from ...store.view import ClusterInfo, ProjectView

MAX_TEXT_CLUSTERS = 10
MAX_HTML_CLUSTERS = 120
EXAMPLE_IMAGE_COUNT = 8
EXAMPLE_TEXT_COUNT = 3
THUMBNAIL_SIDE = 64
MAX_TEXT_LENGTH = 120


def format_text(project: ProjectView) -> str:
    """Return the totals of `project`, the origin of its features, and its largest clusters."""
    clusters = _sort_clusters(project)
    lines = _list_header_lines(project, clusters)
    for cluster in clusters[:MAX_TEXT_CLUSTERS]:
        counts = f"{format_count(cluster.size, 'item')}, {cluster.confirmed:,} confirmed"
        lines.append(f"{cluster.number:>4} {cluster.name or '(unnamed)'}: {counts}")
    if len(clusters) > MAX_TEXT_CLUSTERS:
        lines.append(f"     and {len(clusters) - MAX_TEXT_CLUSTERS:,} more")
    return "<" + "\n ".join(map(escape_unprintable, lines)) + ">"


def format_html(project: ProjectView) -> str:
    """Return a self-contained table of the clusters, with the most typical items of each."""
    clusters = _sort_clusters(project)
    header = "<br>".join(map(_escape_html, _list_header_lines(project, clusters)))
    rows = [
        f"<tr><td>{cluster.number}</td>"
        f'<td style="text-align:left"><b>{_escape_html(cluster.name or "")}</b></td>'
        f"<td>{cluster.size:,}</td><td>{cluster.confirmed:,}</td>"
        f'<td style="text-align:left">{_format_examples(project, cluster.number)}</td></tr>'
        for cluster in clusters[:MAX_HTML_CLUSTERS]
    ]
    if len(clusters) > MAX_HTML_CLUSTERS:
        rows.append(f'<tr><td colspan="5">and {len(clusters) - len(rows):,} more</td></tr>')
    titles = ("cluster", "name", "items", "confirmed", "most typical")
    # The two classes keep MathJax from typesetting a text between dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p>{header}</p><table><thead><tr>'
        + "".join(f'<th style="text-align:left">{title}</th>' for title in titles)
        + f"</tr></thead><tbody>{''.join(rows)}</tbody></table></div>"
    )


def _sort_clusters(project: ProjectView) -> list[ClusterInfo]:
    return sorted(project.clusters(), key=lambda cluster: -cluster.size)


def _list_header_lines(project: ProjectView, clusters: list[ClusterInfo]) -> list[str]:
    items = format_count(sum(cluster.size for cluster in clusters), "item")
    if progress := project.embedding_progress:
        items += f" so far, of {progress.source_count:,}"
    confirmed_count = sum(cluster.confirmed for cluster in clusters)
    origin = project.origin
    features = format_count(len(project.setup.grid.centre), "feature")
    if origin.embedder:
        features += f" from {origin.embedder}"
    elif columns := origin.settings.get("features"):
        features += f" from {format_names(columns.splitlines())}"
    return [
        f"birchlog project {project.path or 'in memory'}: {items}, {confirmed_count:,} confirmed, "
        f"{format_count(len(clusters), 'cluster')}",
        f"{features}; method {project.method}; at event {project.position:,}",
    ]


def _format_examples(project: ProjectView, cluster: int) -> str:
    """Return thumbnails if the items have images, and else their texts or ids."""
    catalog, rows = project.catalog, project.members(cluster)[:EXAMPLE_IMAGE_COUNT].tolist()
    if images := "".join(_format_thumbnail(project, row) for row in rows):
        return images
    texts = (catalog.texts[row] or catalog.ids[row] for row in rows[:EXAMPLE_TEXT_COUNT])
    separator = "<br>" if catalog.texts.has_stored_values else ", "
    return separator.join(_escape_html(_shorten_text(text)) for text in texts)


def _format_thumbnail(project: ProjectView, row: int) -> str:
    from ...store.originals import load_item_image

    if (image := load_item_image(project, row)) is None:
        return ""
    image.thumbnail((4 * THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    image.save(encoded := io.BytesIO(), "JPEG", quality=85)
    id_ = _escape_html(project.catalog.ids[row])
    return (
        f'<img src="data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}" '
        f'alt="{id_}" title="{id_}" '
        f'style="display:inline;height:{THUMBNAIL_SIDE}px;margin:1px">'
    )


def _shorten_text(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= MAX_TEXT_LENGTH else text[: MAX_TEXT_LENGTH - 1] + "…"


def _escape_html(text: str) -> str:
    return html.escape(escape_unprintable(text))
