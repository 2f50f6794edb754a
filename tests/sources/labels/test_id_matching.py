"""Matching the ids in a labels file to the ids of items."""

from birchlog.sources.labels.id_matching import match_ids


def test_ids_match_in_any_unambiguous_spelling():
    ids = dict(enumerate(["cats/1.jpg", "dogs/1.jpg", "dogs/2.jpg", "é.png", "007", "x/9.jpg"]))
    requested_ids = ["C:\\p\\cats\\1.jpg", "1.jpg", "2", "./e\u0301.png", "7.0", "y/9.jpg"]
    assert match_ids(requested_ids, ids) == [0, -1, 2, 3, 4, -1]
    assert match_ids(["train/a.jpg", "test/a.jpg"], {0: "a.jpg"}) == [-1, -1]


def test_urls_are_decoded_and_a_deeper_relative_path_is_another_item():
    ids = dict(enumerate(["my cat.jpg", "b.jpg", "c.jpg"]))
    assert match_ids(["s3://x/my%20cat.jpg?v=1", "/data/?d=b.jpg"], ids) == [0, 1]
    assert match_ids(["b.jpg", "2023/c.jpg"], ids) == [1, -1]
