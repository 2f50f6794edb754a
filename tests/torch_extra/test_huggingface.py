import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from support.models import WORDS
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from torch.nn.functional import normalize

import birchlog
from birchlog import BirchlogError
from birchlog.engine.events import Origin
from birchlog.sources.embedding.registry import (
    create_embedder,
    create_sentence_encoder,
    restore_embedder,
    restore_text_encoder,
)
from birchlog.sources.source import ReadOptions
from birchlog.store.progress import ignore_progress

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

SIZES = {
    "hidden_size": 32,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
    "intermediate_size": 32,
}
VISION = SIZES | {"image_size": 32, "patch_size": 8}
END_ID = len(WORDS)
TEXT = SIZES | {"vocab_size": END_ID + 1, "max_position_embeddings": 12}
TOWERS = {
    "vision_config": VISION,
    "text_config": TEXT | {"eos_token_id": END_ID, "bos_token_id": 0, "pad_token_id": 0},
}
TEXTS = ["card lost fee", "cash", "red blue green late card pin", "pin " * 50]


def save_tokenizer(directory="model"):
    vocabulary = {word: index for index, word in enumerate([*WORDS, "[END]"])}
    backend = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.post_processor = processors.TemplateProcessing(
        single="$A [END]", special_tokens=[("[END]", END_ID)]
    )
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]")
    tokenizer.save_pretrained(directory)
    return tokenizer


def save_image_model(model):
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    processor.save_pretrained("model")
    model.eval().save_pretrained("model")
    return processor


def save_text_model():
    model = transformers.BertModel(transformers.BertConfig(**TEXT)).eval()
    model.save_pretrained("model")
    return model, save_tokenizer()


def write_json(path, content):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(content))


def declare_modules(*kinds):
    modules = [
        {"type": f"sentence_transformers.models.{kind}", "path": f"{index}_{kind}"}
        for index, kind in enumerate(kinds)
    ]
    write_json("model/modules.json", modules)


def create_image_embedder(name="hf:model"):
    return create_embedder(ReadOptions(embedder=name), [], ignore_progress)


def embed_texts(texts=TEXTS):
    encoder = create_sentence_encoder(ReadOptions(embedder="hf:model"), ignore_progress)
    return encoder.embed_items(texts, None, ignore_progress)


def assert_same_directions(actual, expected):
    assert np.allclose(actual, normalize(expected.detach()), atol=1e-5)


@pytest.mark.parametrize(
    ("class_name", "settings", "compute_expected"),
    [
        ("Dinov2Model", VISION, lambda model, x: model(x).last_hidden_state[:, 0]),
        # Its checkpoint has no pooler, which transformers would fill with random weights.
        ("ViTForImageClassification", VISION, lambda model, x: model.vit(x)[0][:, 0]),
        ("CLIPVisionModelWithProjection", VISION, lambda model, x: model(x).image_embeds),
        (
            "ResNetForImageClassification",
            {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
            lambda model, x: model.resnet(x).last_hidden_state.mean(dim=(2, 3)),
        ),
    ],
)
def test_an_image_model_is_pooled_as_it_was_trained(photos, class_name, settings, compute_expected):
    model_class = getattr(transformers, class_name)
    model = model_class(model_class.config_class(**settings))
    processor = save_image_model(model)
    embedder = create_image_embedder()
    actual = embedder.embed_batch([embedder.prepare_image(photo) for photo in photos], "cpu")
    pixels = processor(photos, return_tensors="pt").pixel_values
    assert_same_directions(actual, compute_expected(model, pixels))
    assert restore_text_encoder(Origin("", embedder.name, embedder.settings)) is None
    for size in ((1, 1), (5, 3), (60_000, 1)):
        assert np.allclose(
            embedder(Image.new("RGB", size, "red")),
            embedder(Image.new("RGB", (40, 40), "red")),
            atol=1e-5,
        )


@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_a_model_with_two_towers_embeds_images_and_words_in_one_space(photos, family):
    model_class = getattr(transformers, f"{family}Model")
    model = model_class(model_class.config_class(**TOWERS))
    processor, tokenizer = save_image_model(model), save_tokenizer()
    embedder = create_image_embedder()
    encoder = restore_text_encoder(Origin("", embedder.name, embedder.settings))
    prompts = ["red card", "this is a photo of red card."]
    ids = tokenizer(prompts, padding="max_length", max_length=12, return_tensors="pt").input_ids
    output = model(input_ids=ids, **processor(photos[0], return_tensors="pt"))
    assert_same_directions([embedder(photos[0])], output.image_embeds)
    assert_same_directions(
        encoder.embed_texts(["red card", "fee"])[:1], output.text_embeds.sum(0)[None]
    )


@pytest.mark.parametrize(
    ("pooling", "pool_tokens"),
    [
        (None, lambda tokens: tokens.mean(0)),
        (
            {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False},
            lambda tokens: tokens[0],
        ),
        ({"pooling_mode": "lasttoken"}, lambda tokens: tokens[-1]),
        (
            {"pooling_mode": "weightedmean"},
            lambda tokens: torch.arange(1.0, len(tokens) + 1) @ tokens,
        ),
        (
            {"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True},
            lambda tokens: torch.cat([tokens.amax(0), tokens.mean(0)]),
        ),
    ],
)
def test_a_text_model_follows_its_pooling_configuration(pooling, pool_tokens):
    model, tokenizer = save_text_model()
    if pooling:
        declare_modules("Transformer", "Pooling")
        write_json("model/1_Pooling/config.json", pooling)
    inputs = [
        tokenizer(text, truncation=True, max_length=12, return_tensors="pt") for text in TEXTS
    ]
    expected = torch.stack([pool_tokens(model(**item).last_hidden_state[0]) for item in inputs])
    assert_same_directions(embed_texts(), expected)


def test_the_dense_layer_the_prompt_and_the_length_of_a_sentence_model_apply():
    model, tokenizer = save_text_model()
    declare_modules("Transformer", "Pooling", "Dense", "Normalize")
    write_json("model/1_Pooling/config.json", {"pooling_mode": "mean"})
    write_json(
        "model/2_Dense/config.json", {"activation_function": "torch.nn.modules.activation.Tanh"}
    )
    dense = torch.nn.ModuleDict({"linear": torch.nn.Linear(32, 5)})
    save_file(dense.state_dict(), "model/2_Dense/model.safetensors")
    write_json("model/sentence_bert_config.json", {"max_seq_length": 4, "do_lower_case": True})
    prompts = {"prompts": {"query": "fee "}, "default_prompt_name": "query"}
    write_json("model/config_sentence_transformers.json", prompts)
    tokens = model(**tokenizer("fee red blue", return_tensors="pt")).last_hidden_state
    assert_same_directions(embed_texts(["RED blue green"]), dense.linear(tokens.mean(1)).tanh())


def test_a_project_of_images_works_through_every_command(invoke_cli, photo_directory, write_photo):
    save_image_model(transformers.CLIPModel(transformers.CLIPConfig(**TOWERS)))
    save_tokenizer()
    invoke_cli(
        "init", photo_directory, "p", "--embedder", "hf:model", "--classes", "red,blue,green"
    )
    shutil.move("model", "moved")
    write_photo(photo_directory / "red/new.jpg", "red")
    with pytest.raises(BirchlogError, match=r"is gone.*--weights"):
        invoke_cli("add", "p", photo_directory)
    invoke_cli("add", "p", photo_directory, "--weights", "moved")
    shutil.move("moved", "model")
    shutil.copy(photo_directory / "red/new.jpg", "query.jpg")
    assert invoke_cli("search", "p", "query.jpg").stdout.splitlines()[1].startswith("red/new.jpg")
    assert len(invoke_cli("search", "p", "--text", "red", "-n", 3).stdout.splitlines()) == 4
    with birchlog.open("p") as project:
        for row, item_id in enumerate(project.to_polars()["id"]):
            project.mark([birchlog.Accept(item_id.partition("/")[0], [row])])
        project.recluster()
        width = restore_embedder(project.origin).width
    invoke_cli("export", "p", "classifier.onnx")
    (model_input,) = onnxruntime.InferenceSession("classifier.onnx").get_inputs()
    assert (model_input.name, model_input.shape[1]) == ("features", width)


def test_a_project_of_texts_works_through_the_api(invoke_cli):
    save_text_model()
    Path("items.txt").write_text("\n".join(TEXTS))
    Path("more.txt").write_text("late fee for the card\nblue cash and more\n")
    birchlog.create("p", "items.txt", clusters=2, embedder="hf:model").close()
    invoke_cli("add", "p", "more.txt")
    with birchlog.open("p") as project:
        assert project.search_text("blue cash and more", 1) == [5]


def test_a_model_on_the_hub_is_pinned_to_its_commit(monkeypatch, photos):
    save_image_model(transformers.Dinov2Model(transformers.Dinov2Config(**VISION)))
    snapshot, revisions = Path("model").rename("c" * 40).resolve(), []

    def download(repository, *, revision, **_):
        revisions.append((repository, revision))
        return str(snapshot)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    embedder = create_image_embedder("hf:owner/name@v2")
    assert embedder.settings["revision"] == "c" * 40
    assert revisions == [("owner/name", "v2"), ("owner/name", "c" * 40)]
    origin = Origin("", embedder.name, embedder.settings)
    assert restore_embedder(origin) == embedder

    save_image_model(transformers.Dinov2Model(transformers.Dinov2Config(**VISION)))
    with pytest.raises(BirchlogError, match="not the model that made"):
        restore_embedder(origin, Path("model"))(photos[0])


def test_a_model_of_the_other_kind_is_refused():
    save_text_model()
    with pytest.raises(BirchlogError, match="cannot embed images"):
        create_image_embedder()
    shutil.rmtree("model")
    save_image_model(transformers.Dinov2Model(transformers.Dinov2Config(**VISION)))
    with pytest.raises(BirchlogError, match="cannot embed texts"):
        embed_texts()


def test_a_checkpoint_that_lacks_a_tensor_is_refused():
    save_text_model()
    tensors = load_file("model/model.safetensors")
    del tensors["encoder.layer.0.output.dense.weight"]
    save_file(tensors, "model/model.safetensors")
    with pytest.raises(BirchlogError, match="damaged or incomplete"):
        embed_texts()


def test_the_code_of_a_model_is_never_run():
    save_text_model()
    Path("model/custom.py").write_text("open('has_run', 'w')")
    classes = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    write_json("model/config.json", {"model_type": "custom", "auto_map": classes})
    with pytest.raises(BirchlogError, match="code from its repository"):
        embed_texts()
    assert not Path("has_run").exists()
