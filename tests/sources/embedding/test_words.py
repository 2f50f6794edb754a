"""Texts as items, class names and search by words, through the command line."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from safetensors.numpy import load_file
from support.models import WORDS, compute_bert_reference

import birchlog
from birchlog import BirchlogError
from birchlog.engine import events as ev
from birchlog.sources.classes import read_classes
from birchlog.sources.embedding import sentences
from birchlog.sources.embedding.sentences import SENTENCE_MODELS, SentenceEncoder
from birchlog.store.progress import ignore_progress

TEXTS = [f"{word} {word} {word} {other}" for word in ("card", "cash", "pin") for other in WORDS[7:]]


@pytest.fixture
def text_project(invoke_cli, sentence_weights):
    shutil.copytree(sentence_weights, "weights")
    Path("items.txt").write_text("\n\n".join(TEXTS))
    invoke_cli("init", "items.txt", "project", "--weights", "weights", "--classes", "card,cash,pin")
    return Path("project")


def test_the_sentence_encoder_agrees_with_a_float_reference(sentence_weights):
    encoder = SentenceEncoder.create("minilm", sentence_weights, ignore_progress)
    tensors = load_file(sentence_weights / "model.safetensors")
    for text, vector in zip(TEXTS, encoder.embed_texts(TEXTS), strict=True):
        ids = [WORDS.index(word) for word in text.split()]
        assert vector @ compute_bert_reference(tensors, ids) > 0.999


def test_declared_classes_label_the_texts_and_the_export_holds_them(text_project, invoke_cli):
    invoke_cli("export", text_project, "labels.csv")
    table = pl.read_csv("labels.csv")
    assert table["text"].to_list() == TEXTS
    assert table["name"].to_list() == [text.split()[0] for text in TEXTS]


def test_search_ranks_by_cosine_similarity(text_project):
    with birchlog.open(text_project) as project:
        project.remove([0])
        vectors = project.text_encoder.embed_texts(["cash late", *TEXTS])
        expected_scores = vectors[1:] @ vectors[0]
        rows, scores = project.search_text_with_scores("cash late", 20)
        assert sorted(rows) == list(range(1, len(TEXTS)))
        assert scores == pytest.approx(np.sort(expected_scores[1:])[::-1], abs=0.01)
        assert project.search_text("cash late", 1) == [TEXTS.index("cash cash cash late")]
        assert project.search_substring("CARD R") == [1]


def test_a_typed_name_is_embedded_once_and_replay_needs_no_model(text_project):
    with birchlog.open(text_project) as project:
        project.mark([birchlog.Accept("late", [0])])
        project.recluster()
        project.recluster()
        events = [record.event for record in project.records()]
        (embedded,) = (event for event in events if isinstance(event, ev.NamesEmbedded))
        assert [embedding.name for embedding in embedded.embeddings] == ["late"]
    shutil.rmtree("weights")
    with birchlog.open(text_project) as project:
        assert project.replay().digest == project.digest


@pytest.mark.parametrize("break_file", [Path.unlink, lambda path: path.write_bytes(b"damaged")])
def test_an_unusable_model_does_not_stop_a_round(text_project, break_file):
    break_file(Path("weights/model.safetensors"))
    sentences._load_network.cache_clear()  # As in a new process.
    with birchlog.open(text_project) as project:
        project.mark([birchlog.Accept("late", [0])])
        assert project.recluster().number == 2


def test_add_takes_only_the_new_lines(text_project, invoke_cli):
    Path("items.txt").write_text("\n".join(["fee fee", *TEXTS, TEXTS[0]]))
    invoke_cli("add", text_project, "items.txt")
    with birchlog.open(text_project) as project:
        assert project.catalog.texts.tolist() == [*TEXTS, "fee fee", TEXTS[0]]


def test_a_table_may_hold_empty_long_and_mixed_texts(invoke_cli, sentence_weights):
    texts = ["card, lost", "", "pin " * 50_000, "หมู 猫 cash"]
    pl.DataFrame({"id": list("abcd"), "text": texts}).write_csv("items.csv")
    invoke_cli("init", "items.csv", "project", "--weights", sentence_weights, "-k", "2")
    with birchlog.open("project") as project:
        assert project.catalog.texts.tolist() == [text.strip() for text in texts]
        assert len(np.unique(project.points, axis=0)) == 4


def test_siglip_gives_images_class_names_and_search(invoke_cli, photo_directory, siglip_weights):
    invoke_cli(
        "init", photo_directory, "project", "--weights", siglip_weights, "--classes", "red,blue"
    )
    with birchlog.open("project") as project:
        assert project.origin.embedder == "siglip2-dinov2"
        assert project.points.shape == (12, 64 + 128)
        assert [item.name for item in next(project.records(2)).event.embeddings] == ["red", "blue"]
        assert sorted(project.search_text("green", 20)) == list(range(12))


def test_search_by_words_needs_a_text_encoder():
    with (
        birchlog.create(None, np.eye(3)) as project,
        pytest.raises(BirchlogError, match="no text encoder"),
    ):
        project.search_text("cat")


def test_a_class_file_may_have_descriptions_blank_lines_and_a_byte_order_mark(tmp_path):
    path = tmp_path / "classes.txt"
    path.write_bytes("\ufeffcard: a lost card, or a stolen one\r\n\r\n cash \r\n".encode())
    assert read_classes(str(path)) == {"card": "a lost card, or a stolen one", "cash": "cash"}
    assert list(read_classes('a, "b, c",')) == ["a", "b, c"]
    with pytest.raises(BirchlogError, match="no file"):
        read_classes(str(tmp_path / "missing.txt"))


def test_the_real_sentence_encoder_matches_a_paraphrase():
    try:
        encoder = SentenceEncoder.create("minilm", None, ignore_progress)
    except BirchlogError as error:
        pytest.skip(str(error))
    texts = ["My card was stolen", "Someone took my card", "What is the exchange rate?"]
    query, paraphrase, other = encoder.embed_texts(texts)
    assert encoder.checksum == SENTENCE_MODELS["minilm"].weights.checksum
    assert query @ paraphrase > 0.6 > 0.3 > query @ other


def test_keywords_are_the_words_of_the_cluster_alone(text_project):
    with birchlog.open(text_project) as project:
        assert {name: project.keywords(cluster, 1) for cluster, name in project.names.items()} == {
            name: [name] for name in ("card", "cash", "pin")
        }


def test_simulate_declares_the_class_names(invoke_cli, sentence_weights):
    pl.DataFrame({"text": TEXTS, "label": [text.split()[0] for text in TEXTS]}).write_csv(
        "items.csv"
    )
    options = "--class-names --methods guided --seeds 0 --rounds 1 --jobs 1 --out results.json"
    invoke_cli("simulate", "items.csv", "--weights", sentence_weights, *options.split())
    (run,) = birchlog.Results.load("results.json").runs
    assert (run.measures["round"], run.measures["accuracy"][0]) == ([0, 1], 1)


def test_a_recorded_history_is_scored_with_its_declared_classes(text_project, invoke_cli):
    with birchlog.open(text_project) as project:
        project.mark(birchlog.Accept(TEXTS[row].split()[0], [row]) for row in (0, 4, 8))
    invoke_cli("replay", text_project, "--method", "guided", "--out", "results.json")
    assert birchlog.Results.load("results.json").runs[0].measures["predicted"] == [1]
