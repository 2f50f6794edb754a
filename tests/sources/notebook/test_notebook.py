"""The API as a notebook uses it: sources and data frames in, tables and HTML out."""

import base64
import io
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from PIL import Image
from support.exchange import FEATURES
from support.images import COLOURS

import birchlog
from birchlog import Accept, BirchlogError

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

TEXTS = ["card lost", "lost card pin", "cash fee", "late cash fee", "red blue", "blue green red"]
COLUMNS = {
    "id": [f"item {row}" for row in range(60)],
    "embedding": FEATURES.tolist(),
    "label": [None if row % 2 else "abcd"[row // 15] for row in range(60)],
}


@pytest.fixture(params=["p.birchlog", None], ids=["on disk", "in memory"])
def photo_project(request, photo_directory, weights_directory):
    options = {"embedder": "dinov2-fast", "weights": weights_directory, "clusters": 3}
    with birchlog.create(request.param, str(photo_directory), **options) as project:
        project.mark(
            Accept(id_.split("/")[0], [row]) for row, id_ in enumerate(project.catalog.ids)
        )
        yield project


def parse_html(text):
    """Return the (tag, attributes) pairs and the text nodes."""
    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(text)
    return tags, texts


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_a_frame_gives_the_same_project_as_its_file(frame_type):
    pl.DataFrame(COLUMNS).write_parquet("items.parquet")
    expected = birchlog.create(None, Path("items.parquet"), label_column="label")
    project = birchlog.create("p.birchlog", frame_type(COLUMNS), label_column="label")
    assert isinstance(project, birchlog.Project)
    assert project.digest == expected.digest
    assert project.catalog.ids.tolist() == COLUMNS["id"]
    assert project.to_polars(confirmed=True)["name"].to_list() == COLUMNS["label"][::2]
    project.recluster()
    assert (project.classify(frame_type(COLUMNS))[0] == project.labels).all()
    vectors = pd.Series(COLUMNS["embedding"])
    assert (project.classify(vectors)[0] == project.labels).all()
    more = COLUMNS | {"id": [*COLUMNS["id"][:58], "new", "newer"]}
    assert project.add(frame_type(more)) == [60, 61]


@pytest.mark.parametrize("frame_type", [pd.DataFrame, pl.DataFrame])
def test_a_frame_of_numbers_is_an_array_with_named_columns(frame_type):
    columns = dict(zip("xyzw", FEATURES.T, strict=True))
    project = birchlog.create(None, frame_type(columns), clusters=4)
    assert project.digest == birchlog.create(None, FEATURES, clusters=4).digest
    assert (project.classify(frame_type(columns)[list("wzyx")])[0] == project.labels).all()
    labelled = birchlog.create(None, frame_type(columns | {"label": np.arange(60) // 15}))
    assert labelled.points.shape == (60, 4)
    selected = birchlog.create(None, frame_type(columns), feature_columns=["x", "z"])
    assert selected.points.shape == (60, 2)


def test_the_types_of_pandas_are_converted():
    frame = pd.DataFrame(FEATURES, index=[f"r{row}" for row in range(60)]).convert_dtypes()
    assert birchlog.create(None, frame.assign(flag=True)).points.shape == (60, 5)
    frame = frame.assign(label=pd.Categorical(COLUMNS["label"]), note=[Path("x"), 1, None] * 20)
    project = birchlog.create(None, frame, label_column="label")
    assert project.catalog.ids.tolist() == frame.index.tolist()
    assert project.points.shape == (60, 4) and project.confirmed.sum() == 30


@pytest.mark.parametrize(
    ("items", "options", "cause"),
    [
        ("missing", {}, "no file or directory missing"),
        ("items.csv", {"ids": [1, 2]}, "its own ids"),
        (FEATURES, {"embedder": "dinov2"}, "is an array"),
        (pl.Series([None, "card"]), {}, "Item 0 is None"),
        ([Image.new("RGB", (4, 4))], {}, "path of its file"),
        (TEXTS, {"ids": [1, 2]}, "2 ids for 6 items"),
        (pd.DataFrame(COLUMNS).head(0), {}, "no rows"),
        (pd.DataFrame(COLUMNS), {"id_column": "key"}, "no column 'key'"),
        (pd.DataFrame(COLUMNS).assign(id="a"), {}, "row 1, column id.*with id_column="),
        (pd.DataFrame([["a", "b"]], columns=["t", "t"]), {}, "two columns named 't'"),
    ],
)
def test_bad_items_are_refused_in_the_terms_of_the_api(items, options, cause):
    with pytest.raises(BirchlogError, match=cause):
        birchlog.create("p.birchlog", items, **options)
    assert not list(Path().iterdir())


def test_images_are_classified_searched_and_added_by_path(photo_project, write_photo, tmp_path):
    paths = [write_photo(tmp_path / "new" / f"{colour}.jpg", colour) for colour in COLOURS]
    clusters, _ = photo_project.classify([*paths, str(paths[0])])
    assert [photo_project.names[cluster] for cluster in clusters] == [*COLOURS, "red"]
    assert photo_project.classify(str(paths[1]))[0].tolist() == [clusters[1]]
    assert set(photo_project.labels[photo_project.similar(paths[2], 4)]) == {clusters[2]}
    for items, cause in (
        ([paths[0], "missing.jpg", paths[1]], "missing.jpg: there is no such file"),
        (tmp_path / "new", "is a directory"),
    ):
        with pytest.raises(BirchlogError, match=cause):
            photo_project.classify(items)
    assert photo_project.add(paths) == [12, 13, 14]
    assert photo_project.add(tmp_path / "new") == []


def test_a_frame_of_image_paths_is_embedded_and_warns_of_skipped_files(
    photo_directory, siglip_weights
):
    (photo_directory / "red/1.jpg").write_bytes(b"not an image")
    frame = pd.DataFrame({"path": sorted(Path("photos").glob("*/*"))})
    with pytest.warns(UserWarning, match="Skipped .*red/1.jpg") as caught:
        project = birchlog.create(None, frame, clusters=3, weights=siglip_weights)
    assert caught[0].filename == __file__
    assert len(project.labels) == 11 and project.catalog.ids[0] == "photos/blue/1.jpg"
    assert project.similar("red", 3) == project.search_text("red", 3)


@pytest.mark.parametrize("convert", [iter, pd.Series, lambda texts: pl.DataFrame({"text": texts})])
def test_texts_are_items_and_queries(sentence_weights, convert):
    project = birchlog.create(None, convert(TEXTS), clusters=3, weights=sentence_weights)
    assert project.to_pandas()["text"].tolist() == TEXTS
    assert project.similar("late cash fee", 1) == [3]
    assert (project.classify(convert(TEXTS[::-1]))[0] == project.labels[::-1]).all()
    assert project.classify(TEXTS[4])[0].tolist() == [project.labels[4]]
    assert project.add(convert(["card lost", "pin fee"])) == [6]
    assert set(TEXTS) & set(parse_html(project._repr_html_())[1])


def test_a_project_of_features_says_that_it_cannot_embed(labelled_project):
    with pytest.raises(BirchlogError, match="ready features"):
        labelled_project.classify(["a text"])
    with pytest.raises(BirchlogError, match="no text encoder"):
        labelled_project.similar("a text")


def test_the_frames_equal_the_exported_table(labelled_project, invoke_cli):
    invoke_cli("export", "p.birchlog", "out.parquet")
    assert labelled_project.to_polars().equals(pl.read_parquet("out.parquet"))
    pd.testing.assert_frame_equal(labelled_project.to_pandas(), pd.read_parquet("out.parquet"))
    assert labelled_project.at(1).to_polars()["status"].to_list() == ["predicted"] * 60
    with pytest.raises(BirchlogError, match="force=True"):
        labelled_project.export("out.parquet")
    assert labelled_project.export("out.parquet", confirmed=True, force=True).item_count == 14


def test_pandas_is_optional(labelled_project, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(BirchlogError, match="pip install pandas"):
        labelled_project.to_pandas()
    assert labelled_project.to_polars().height == 59


def test_the_repr_gives_the_counts_and_escapes_names(labelled_project):
    labelled_project.rename(labelled_project.labels[0], "<script>x</script>")
    tags, texts = parse_html(labelled_project._repr_html_())
    assert "script" not in dict(tags) and "<script>x</script>" in texts
    labelled_project.close()
    assert labelled_project._repr_html_() is None
    text = repr(labelled_project)
    assert "59 items, 14 confirmed, 4 clusters" in text
    assert "<script>x</script>: 15 items, 10 confirmed" in text


def test_the_html_shows_the_thumbnails_of_each_class(photo_project):
    images = [
        attributes for tag, attributes in parse_html(photo_project._repr_html_())[0] if tag == "img"
    ]
    assert len(images) == 12
    for image in images:
        pixels = Image.open(io.BytesIO(base64.b64decode(image["src"].partition(",")[2])))
        expected = COLOURS[image["alt"].split("/")[0]]
        np.testing.assert_allclose(np.mean(pixels, axis=(0, 1)), expected, atol=10)
