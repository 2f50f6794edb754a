import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import ExifTags, Image
from safetensors.numpy import load_file
from safetensors.torch import save_file
from support.dask import start_dask_cluster
from support.models import WORDS, compute_bert_reference

import birchlog
from birchlog import BirchlogError
from birchlog.engine.events import Origin
from birchlog.sources.embedding import devices, stream
from birchlog.sources.embedding.batch_runner import BatchRunner
from birchlog.sources.embedding.registry import create_embedder, restore_embedder
from birchlog.sources.embedding.sentences import SentenceEncoder
from birchlog.sources.embedding.siglip import load_torch_network
from birchlog.sources.embedding.torch_networks import load_sentence_encoder
from birchlog.sources.embedding.torch_resize import resize_images, upload_images
from birchlog.sources.source import ReadOptions
from birchlog.store.progress import ignore_progress

SIZES = {"hidden_size": 128, "num_attention_heads": 2, "num_hidden_layers": 2}


def compute_cosines(first, second):
    return torch.cosine_similarity(torch.as_tensor(first), torch.as_tensor(second)).numpy()


@pytest.mark.parametrize("resampling", [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC])
def test_a_batch_of_mixed_sizes_is_resized_as_pillow_does(photos, resampling):
    images = [*photos, Image.new("RGB", (1, 1), "red"), photos[0].resize((224, 224))]
    batch = upload_images([{"pixels": np.asarray(image)} for image in images], "cpu", torch.float32)
    actual = resize_images(batch, 224, resampling).permute(0, 2, 3, 1).numpy()
    # Pillow chooses the order of the axes by cost, and clips to 8 bits between them.
    narrow_images = (image.resize((224, image.height), resampling) for image in images)
    errors = np.abs(actual - [image.resize((224, 224), resampling) for image in narrow_images])
    assert errors.max() <= 2 and errors.mean(axis=(1, 2, 3)).max() < 0.03


def test_the_default_networks_agree_with_transformers(tmp_path, photos):
    scale = {"initializer_range": 0.1}
    dinov2 = transformers.Dinov2Model(transformers.Dinov2Config(**SIZES, **scale, image_size=518))
    siglip = transformers.SiglipVisionModel(transformers.SiglipVisionConfig(**SIZES))
    with torch.no_grad():
        for parameter in (*dinov2.parameters(), *siglip.parameters()):
            parameter += torch.randn_like(parameter) / 20  # Biases start at 0, and scales at 1.
    dinov2.save_pretrained(tmp_path / "dinov2-small")
    (directory := tmp_path / "siglip2-base-patch16-224").mkdir()
    tensors = {f"vision_model.{name}": tensor for name, tensor in siglip.state_dict().items()}
    save_file(tensors, directory / "model.safetensors")
    (directory / "tokenizer.json").touch()

    embedder = create_embedder(ReadOptions(weights=tmp_path), [], ignore_progress)
    actual = embedder.embed_batch([embedder.prepare_image(photo) for photo in photos], "cpu")
    normalization = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    processors = (
        transformers.SiglipImageProcessorPil(resample=Image.Resampling.BILINEAR),
        transformers.BitImageProcessorPil(
            size={"height": 224, "width": 224}, do_center_crop=False, **normalization
        ),
    )
    for model, process, part in zip(
        (siglip, dinov2), processors, np.hsplit(actual, 2), strict=True
    ):
        expected = model(**process(photos, return_tensors="pt")).pooler_output.detach()
        assert compute_cosines(part, expected).min() > 0.9999
        assert compute_cosines(part[:1], expected[1:2]) < 0.99


@pytest.mark.parametrize("framing", ["whole", "crop"])
def test_both_back_ends_give_the_same_stream(
    tmp_path, photos, weights_directory, monkeypatch, framing
):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for index in range(20):
        photos[index % 3].rotate(9 * index).save(tmp_path / f"{index}.jpg", exif=exif)
    photos[3].convert("CMYK").save(tmp_path / "cmyk.jpg")
    photos[2].convert("RGBA").rotate(30).save(tmp_path / "transparent.png")
    (tmp_path / "13.jpg").write_bytes(b"no image")
    paths = [*map(str, sorted(tmp_path.iterdir())), *[str(tmp_path / "absent.jpg")] * 40]
    options = ReadOptions(weights=weights_directory, embedder="dinov2-fast")
    settings = create_embedder(options, [], ignore_progress).settings | {"framing": framing}
    embedder = restore_embedder(Origin("", "dinov2-fast", settings))

    monkeypatch.setattr(stream, "count_decoder_processes", lambda *_: 2)
    actual = dict(stream.stream_images(paths, embedder, None))
    monkeypatch.setenv("BIRCHLOG_DEVICE", "cpu")
    expected = dict(stream.stream_images(paths, embedder, None))
    assert sum(isinstance(result, str) for result in expected.values()) == 2
    for path, result in expected.items():
        assert actual[path][:2] == result[:2]
        if not isinstance(result, str):
            assert 0 < np.linalg.norm(actual[path].vector - result.vector) < 0.04


def test_a_project_made_with_torch_goes_on_without_it(
    invoke_cli, photo_directory, siglip_weights, write_photo, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr("birchlog.sources.embedding.networks.load_network", None)
        invoke_cli("init", photo_directory, "p", "-k", 3, "--weights", siglip_weights)
    monkeypatch.delenv("BIRCHLOG_DEVICE")
    monkeypatch.setattr(devices, "find_spec", lambda _: None)
    write_photo(photo_directory / "red/new.jpg", "red")
    invoke_cli("add", "p", photo_directory)
    shutil.copy(photo_directory / "red/2.jpg", "query.jpg")
    nearest = invoke_cli("search", "p", "query.jpg", "-n", 5).stdout.splitlines()[1:]
    assert [row.partition("/")[0] for row in nearest] == ["red"] * 5
    with birchlog.open("p") as project:
        table = project.to_polars()
    cluster_by_id = dict(zip(table["id"], table["cluster"], strict=True))
    assert cluster_by_id["red/new.jpg"] == cluster_by_id["red/2.jpg"] != cluster_by_id["blue/2.jpg"]


def test_a_dask_worker_uses_its_own_device(
    tmp_path, photo_directory, weights_directory, monkeypatch
):
    options = ReadOptions(weights=weights_directory, embedder="dinov2-fast")
    embedder = create_embedder(options, [], ignore_progress)
    paths = sorted(map(str, photo_directory.rglob("*.jpg")))
    expected = [result.vector for _, result in stream.stream_images(paths, embedder, None)]
    with start_dask_cluster(tmp_path) as cluster:
        monkeypatch.setenv("BIRCHLOG_DEVICE", "cpu")  # The workers keep torch-cpu.
        results = stream.stream_images(paths, embedder, cluster.address)
        assert np.allclose([result.vector for _, result in results], expected, atol=1e-5)
    assert not np.allclose(embedder(Image.open(paths[0])), expected[0], atol=1e-5)


def test_padding_changes_no_sentence_vector(sentence_weights):
    texts = ["card lost fee pin", "cash", "red blue green late card", "pin pin"]
    encoder = SentenceEncoder.create("minilm", sentence_weights, ignore_progress)
    tensors = load_file(Path(sentence_weights, "model.safetensors"))
    expected = [
        compute_bert_reference(tensors, [*map(WORDS.index, text.split())]) for text in texts
    ]
    assert np.allclose(encoder.embed_items(texts, None, ignore_progress), expected, atol=1e-5)
    assert compute_cosines(encoder.embed_texts(texts), np.array(expected)).min() > 0.999


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
        RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GB)"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_running_out_of_memory_shrinks_the_batch(error):
    capacity, batch_sizes = 20, []

    def run_network(items):
        batch_sizes.append(len(items))
        if len(items) > capacity:
            raise error
        return torch.tensor(items)[:, None]

    runner = BatchRunner(lambda _: run_network, "cuda")
    assert runner(range(130)).ravel().tolist() == list(range(130))
    assert batch_sizes == [128, 64, 32, *[16] * 8, 2]
    capacity = 0
    with pytest.raises(BirchlogError, match=r"cuda has too little free memory.*BIRCHLOG_DEVICE"):
        runner(range(5))


def test_an_overflow_in_float16_is_repeated_in_float32():
    runner = BatchRunner(lambda dtype: lambda items: torch.tensor(items, dtype=dtype) ** 2, "cuda")
    assert runner([[2.0], [1000.0]]).tolist() == [[4], [1e6]]
    with pytest.raises(BirchlogError, match="not finite"):
        runner([[1e30]])


def test_an_absent_device_is_an_error_only_if_it_was_requested(monkeypatch):
    monkeypatch.setenv("BIRCHLOG_DEVICE", "cuda:63")
    with pytest.raises(BirchlogError, match="BIRCHLOG_DEVICE=cuda:63, but torch cannot use"):
        devices.choose_torch_device()
    monkeypatch.setenv("BIRCHLOG_DEVICE", "auto")
    monkeypatch.setattr(devices, "GPU_DRIVER_FILES", ["/dev/null"])
    has_gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
    assert (devices.choose_torch_device() is not None) == has_gpu


def test_no_tensor_of_a_network_stays_on_the_host(photos, siglip_weights, sentence_weights):
    """torch refuses to mix the device `meta` with the CPU, as it does a GPU."""
    embedder = create_embedder(ReadOptions(weights=siglip_weights), [], ignore_progress)
    run_images = load_torch_network(embedder, "meta", torch.float16)
    vectors = run_images([embedder.prepare_image(photo) for photo in photos])
    assert (vectors.shape, vectors.dtype) == ((len(photos), embedder.width), torch.float32)
    run_texts = load_sentence_encoder(sentence_weights / "model.safetensors", "meta", torch.float16)
    assert run_texts([[2, 3], [4]]).is_meta
