import json
import pickle
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from birchlog import BirchlogError
from birchlog.cli.notices import describe_notice
from birchlog.sources.loading import read_labelled_source, read_source
from birchlog.sources.readers.tables.text_files import CELLS_PER_FRAME
from birchlog.sources.source import ReadOptions

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

FEATURES = np.array(
    [[0.125, -1.5, 1234.5], [0.25, 2.75, 7.5], [-0.5, 0.5, 9.25], [4.5, 3.0, 0.0]], "f4"
)
IDS = ["007", "b", "é", "d"]
CLEAN_CSV = "id,f0,f1,f2\n007,0.125,-1.5,1234.5\nb,0.25,2.75,7.5\né,-0.5,0.5,9.25\nd,4.5,3,0\n"
DECIMAL_COMMA_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")


def write_and_read(content, name="table.csv", **options):
    if isinstance(content, str):
        content = content.encode()
    Path(name).write_bytes(content)
    return read_source(Path(name), ReadOptions(**options))


def create_table(**extra_columns):
    return pl.DataFrame(
        {**extra_columns, "a": FEATURES[:, 0], "b": FEATURES[:, 1], "c": FEATURES[:, 2]}
    )


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV,
        DECIMAL_COMMA_CSV,
        DECIMAL_COMMA_CSV.replace("1234", "1.234"),
        CLEAN_CSV.replace("1234.5", '"1,234.5"'),
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace(",", " , "),
        CLEAN_CSV.replace("\n", ",,\n\n"),
        CLEAN_CSV.replace("-", "\N{MINUS SIGN}"),
        CLEAN_CSV.replace("id,", "ID,"),
        CLEAN_CSV.replace("id,", ""),  # R's row names
        CLEAN_CSV.replace("é", "id,f0,f1,f2\né"),
        CLEAN_CSV.partition("\n")[2],
        "My features,,,\nSaved today\n\n" + CLEAN_CSV,
        "sep=;\n" + DECIMAL_COMMA_CSV,
        "# " + CLEAN_CSV,
        CLEAN_CSV + "Total,4.375,4.75,1251.25\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(content):
    source = write_and_read(content)
    assert source.ids == IDS
    np.testing.assert_array_equal(source.features, FEATURES)


@pytest.mark.parametrize("options", [{}, {"delimiter": ","}, {"header": "a b c"}])
def test_numpys_text_files_lose_no_row(options):
    np.savetxt("x.csv", FEATURES, **options)
    np.testing.assert_array_equal(read_source(Path("x.csv"), ReadOptions()).features, FEATURES)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_not_guessed(encoding):
    with pytest.raises(BirchlogError, match=f"--encoding {encoding}"):
        write_and_read(CLEAN_CSV.encode(encoding))
    assert write_and_read(CLEAN_CSV.encode(encoding), encoding=encoding).ids == IDS


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize(
    "extra",
    [
        {"label": [0, 1, 0, 1]},
        {"y": [0.0, 1.0, 0.0, 1.0]},
        {"True Class": [3, 1, 3, 1]},
        {"species": [2, 1, 2, 1]},
        {"Unnamed: 0": [5, 9, 2, 30], "fold": [1, 1, 2, 2]},
        {"__index_level_0__": [5, 9, 2, 30]},
        {"n": [1, 2, 3, 4], "userId": [7, 7, 8, 9]},
    ],
)
def test_a_label_or_an_index_is_never_a_feature(suffix, extra):
    writer_name = {"csv": "write_csv", "parquet": "write_parquet", "jsonl": "write_ndjson"}[suffix]
    getattr(create_table(**extra), writer_name)(f"x.{suffix}")
    source = read_source(Path(f"x.{suffix}"), ReadOptions())
    np.testing.assert_array_equal(source.features, FEATURES)
    message = describe_notice(source.notices[0])
    assert message.startswith("Columns: a, b, c (features)")
    assert all(name in message for name in extra)


def test_the_header_and_index_that_pandas_writes_are_no_data():
    rows = (f"{index},{a},{b},{c}" for index, (a, b, c) in zip([4, 0, 9, 2], FEATURES, strict=True))
    source = write_and_read("\n".join([",0,1,2", *rows]))
    np.testing.assert_array_equal(source.features, FEATURES)
    assert source.ids == ["4", "0", "9", "2"]


def test_numbered_integer_columns_are_features_and_the_class_column_is_not():
    pixels = np.random.default_rng(0).integers(0, 17, (5, 9))
    table = pl.DataFrame(pixels, [f"pixel{index}" for index in range(9)]).with_columns(digit=3)
    np.testing.assert_array_equal(write_and_read(table.write_csv()).features, pixels)


def test_records_show_their_values_and_y_beside_x_is_a_coordinate():
    source = write_and_read("city,x,y\nNew York,1.5,2.5\nOslo,3.5,0.5\n")
    assert source.features.tolist() == [[1.5, 2.5], [3.5, 0.5]]
    assert source.texts[1] == "city: Oslo\nx: 3.5\ny: 0.5"


def test_features_can_be_named():
    source = write_and_read(create_table(age=[30, 41, 30, 7]).write_csv(), features="age, [b]")
    assert source.features[1].tolist() == [41, 2.75]


@pytest.mark.parametrize("form", ["list", "array", "nested", "json", "printed", "jsonl"])
def test_sentences_come_with_a_column_of_lists(form):
    texts = ["One, two", 'Say "hi"', "Two\nlines", "[bold]x"]
    table = pl.DataFrame({"sentence": texts, "tokens": [[1], [2, 3], [4], [5]], "vec": FEATURES})
    path = Path("x.parquet")
    if form == "jsonl":
        table.write_ndjson(path := Path("x.jsonl"))
    elif form in ("json", "printed"):
        cells = [json.dumps(row.tolist()) if form == "json" else str(row) for row in FEATURES]
        table.drop("tokens").with_columns(vec=pl.Series(cells)).write_csv(path := Path("x.csv"))
    else:
        vectors = {
            "list": FEATURES.tolist(),
            "array": FEATURES,
            "nested": FEATURES[:, None].tolist(),
        }[form]
        table.with_columns(vec=pl.Series(vectors)).write_parquet(path)
    source = read_source(path, ReadOptions())
    np.testing.assert_array_equal(source.features, FEATURES)
    assert (source.texts, source.ids) == (texts, None)


@pytest.mark.parametrize("column", ["embedding", "ada"])
@pytest.mark.parametrize(
    "format_vector",
    [
        str,
        repr,
        lambda vector: str(list(vector)),
        lambda vector: f"tensor({vector.tolist()}, device='cuda:0')",
    ],
    ids=["str", "repr", "scalars", "tensor"],
)
def test_a_printed_embedding_is_preferred_to_a_token_count(column, format_vector):
    vectors = np.random.default_rng(0).normal(size=(6, 384)).astype("f4")
    table = pl.DataFrame({column: map(format_vector, vectors), "n_tokens": [9, 4, 70, 3, 8, 1]})
    np.testing.assert_allclose(write_and_read(table.write_csv()).features, vectors, atol=1e-6)


def test_an_embedding_in_an_unknown_form_is_refused():
    with pytest.raises(BirchlogError, match="column embedding"):
        write_and_read("embedding,n_tokens\nAAC4Pw==,7\nAACAQA==,3\n")


def test_a_line_of_column_types_is_no_item():
    source = write_and_read("id\tarea\twidth\n[t]\t[f]\t[f]\na\t1.5\t2.5\nb\t3.5\t0.5\n", "x.tsv")
    assert (source.ids, source.features.tolist()) == (["a", "b"], [[1.5, 2.5], [3.5, 0.5]])


def test_columns_of_other_types_are_ignored():
    extra_columns = {
        "took": timedelta(1),
        "day": date(2020, 1, 2),
        "raw": b"\xff",
        "tags": ["a"],
        "ok": True,
    }
    table = create_table(
        **{name: [value] * 4 for name, value in extra_columns.items()},
        meta=[{"id": i} for i in IDS],
    )
    table.write_parquet("x.parquet")
    source = read_source(Path("x.parquet"), ReadOptions())
    np.testing.assert_array_equal(source.features, FEATURES)
    assert source.ids == IDS
    with pytest.raises(BirchlogError, match="row 1, column took"):
        read_source(Path("x.parquet"), ReadOptions(features="a,took"))


def test_a_long_table_is_read_frame_by_frame():
    row_count = CELLS_PER_FRAME // 3 + 50
    features = np.random.default_rng(0).normal(size=(row_count, 3)).astype("f4")
    text = pl.DataFrame(features).write_csv()
    np.testing.assert_array_equal(write_and_read(text).features, features)
    with pytest.raises(BirchlogError, match=f"line {row_count + 2}, column column_1: 'x'"):
        write_and_read(text + "1,x,1\n")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.csv", CLEAN_CSV.replace("2.75", ""), "line 3, column f1: an empty cell"),
        ("x.csv", CLEAN_CSV.replace("2.75", "NaN"), "line 3, column f1: 'NaN'"),
        ("x.csv", CLEAN_CSV.replace("1234.5", '"1,234"'), "line 2, column f2: '1,234'"),
        ("x.csv", DECIMAL_COMMA_CSV.replace("1234,5", "1.234"), "line 2, column f2: '1.234'"),
        ("x.csv", CLEAN_CSV.replace("2.75", "2,75"), "line 3 has 5 cells"),
        ("x.csv", CLEAN_CSV.replace("b,", '"b,'), "line 3: a quote"),
        (
            "x.csv",
            CLEAN_CSV.replace("\nd,", "\nb,"),
            "line 5, column id: the id 'b' comes a second",
        ),
        ("x.csv", "id,f0\n", "no rows"),
        ("x.csv", "", "no rows"),
        ("x.csv", "id,label\nfirst,cat\n", "no column of numbers"),
        ("x.csv", 'v\n"[0.5 0.1 ... 0.2]"\n', "cut short"),
        ("x.csv", ",".join(["1.5"] * 17_000), "more than 16,384 columns"),
        ("x.jsonl", '{"v": [1.5, 2]}\n{"v": [1, 2]}\n{"v": [1]}', "line 3, column v: it has 1 "),
        ("x.jsonl", '{"v": [1.5, 2]}\n\n{"id": 2}', "line 3, column v: it has 0 "),
        ("x.jsonl", '{"v": [1.5, NaN]}', "line 1: JSON has no NaN"),
        ("x.jsonl", '{"p": [1.5], "q": [2.5]}', "several columns of lists"),
        ("x.parquet", CLEAN_CSV, "not Parquet"),
        ("x.npy", CLEAN_CSV, "not a .npy file"),
        ("x.npz", "", "not a .npz file"),
        ("x.xlsx", "", "cannot read"),
    ],
    ids=lambda value: value[:24],
)
def test_a_refusal_names_the_cause(name, content, cause):
    with pytest.raises(BirchlogError, match=cause):
        write_and_read(content, name)


def test_an_npy_file_is_mapped_and_checked():
    np.save("x.npy", FEATURES)
    assert isinstance(read_source(Path("x.npy"), ReadOptions()).features, np.memmap)
    with pytest.raises(BirchlogError, match="cut short"):
        write_and_read(Path("x.npy").read_bytes()[:-8], "half.npy")
    np.save("flat.npy", FEATURES[0])
    with pytest.raises(BirchlogError, match="1-D"):
        read_source(Path("flat.npy"), ReadOptions())


def test_an_npz_file_gives_names_and_classes():
    np.savez("x.npz", X=FEATURES, names=IDS, y=[1, 0, 1, 1], classes=["cat", "dog"])
    source, classes = read_labelled_source(Path("x.npz"))
    assert (source.ids, classes.tolist()) == (IDS, ["dog", "cat", "dog", "dog"])
    np.savez("x.npz", X=FEATURES, names=IDS[:3])
    with pytest.raises(BirchlogError, match="one value for each row"):
        read_source(Path("x.npz"), ReadOptions())


@pytest.mark.parametrize(
    "labels", ["id,label\nd,4\nb,2\n7,1\né,3\n", "1\n2\n3\n4\n", "y\n1\n2\n3\n4"]
)
def test_true_classes_come_from_a_file_of_labels(labels):
    np.savez("x.npz", X=FEATURES, names=IDS)
    Path("y.csv").write_text(labels, "utf-8")
    assert read_labelled_source(Path("x.npz"), Path("y.csv"))[1].tolist() == ["1", "2", "3", "4"]


def test_nothing_is_unpickled():
    class PickleCanary:
        def __reduce__(self):
            return Path("sprung").touch, ()

    canaries = np.array([PickleCanary()] * 4)
    np.save("a.npy", canaries[:, None])
    np.savez("b.npz", X=FEATURES, names=canaries)
    Path("c.npy").write_bytes(pickle.dumps(PickleCanary()))
    for name in ("a.npy", "b.npz", "c.npy"):
        with pytest.raises(BirchlogError, match=r"pickled|not a \.npy"):
            read_source(Path(name), ReadOptions())
    assert not Path("sprung").exists()
