"""Photos a second on a GPU, from JPEG files, beside a plain transformers loop in float16.

    python -m benchmarks.gpu IMAGE_DIRECTORY

It needs the `torch` extra. The default embedder's two networks get random weights, so nothing is
downloaded. The JPEGs are mosaics of the photos in IMAGE_DIRECTORY, in the page cache.

birchlog's time is that of `process_images` with the networks already loaded: it starts the
decoders, and stores thumbnails, fingerprints and features. The decoder's own rate is that of
Pillow on every core, at the same reduced scale: alone, and with one resize to the model's input.
The model's own rate is that of the faster of birchlog's networks and transformers', on batches that
are already on the GPU. The limit is the lower of the decoder's rate and the model's.
"""

import argparse
import io
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image

BATCH_SIZE = 128
DISTINCT_PHOTO_COUNT = 48
# The longer side, the shorter one, and the number of files for each core.
PHOTO_SETS = ((500, 375, 4000), (1024, 768, 1500), (4000, 3000, 200))


def create_reference_models(directory: Path):
    """Return DINOv2-small and SigLIP 2's image tower, and save them as `--weights` expects."""
    import torch
    import transformers
    from safetensors.torch import load_file, save_file

    torch.manual_seed(0)
    sizes = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518, "patch_size": 14}
    dinov2 = transformers.Dinov2Model(transformers.Dinov2Config(**sizes))
    dinov2.save_pretrained(directory / "dinov2-small")
    siglip = transformers.SiglipVisionModel(transformers.SiglipVisionConfig())
    siglip.save_pretrained(directory / "siglip2-base-patch16-224")
    file = directory / "siglip2-base-patch16-224" / "model.safetensors"
    tensors = {
        f"vision_model.{name.removeprefix('vision_model.')}": tensor.clone()
        for name, tensor in load_file(file).items()
    }
    save_file(tensors, file)
    file.with_name("tokenizer.json").touch()
    return siglip.eval(), dinov2.eval()


def write_photos(tiles: list[Image.Image], directory: Path, photo_set: tuple[int, int, int]):
    """Write JPEGs, a third of them in portrait format. Trailing bytes make each file distinct."""
    long_side, short_side, count_per_core = photo_set
    generator, contents = np.random.default_rng(0), []
    for index in range(DISTINCT_PHOTO_COUNT):
        photo = Image.new("RGB", (long_side, short_side) if index % 3 else (short_side, long_side))
        side = max(256, short_side // 4)
        for top in range(0, photo.height, side):
            for left in range(0, photo.width, side):
                photo.paste(tiles[generator.integers(len(tiles))].resize((side, side)), (left, top))
        buffer = io.BytesIO()
        photo.save(buffer, "JPEG", quality=90)
        contents.append(buffer.getvalue())
    paths = [directory / f"{index}.jpg" for index in range(count_per_core * os.process_cpu_count())]
    for index, path in enumerate(paths):
        path.write_bytes(contents[index % len(contents)] + str(index).encode())
    return list(map(str, paths))


def decode_photo(path: str) -> None:
    with Image.open(path) as image:
        image.draft(None, (448, 448))
        image.load()


def decode_and_resize_photo(path: str) -> None:
    with Image.open(path) as image:
        image.draft(None, (448, 448))
        image.resize((224, 224), Image.Resampling.BICUBIC)


def measure_decoder_rates(paths: list[str]) -> list[float]:
    """Return the rates of decoding alone, and of decoding with one resize to the model's input."""
    paths, rates = paths[: len(paths) // 2], []
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        list(pool.map(decode_photo, paths[: len(paths) // 2], chunksize=8))
        for function in (decode_photo, decode_and_resize_photo):
            start = time.perf_counter()
            list(pool.map(function, paths, chunksize=max(1, len(paths) // 512)))
            rates.append(len(paths) / (time.perf_counter() - start))
    return rates


def measure_batch_rate(run_batch) -> float:
    """Return the images a second of `run_batch`, which returns a tensor for `BATCH_SIZE` images."""
    import torch

    with torch.inference_mode():
        run_batch().cpu()
        start = time.perf_counter()
        outputs = [run_batch() for _ in range(30)]
        outputs[-1].cpu()
    return len(outputs) * BATCH_SIZE / (time.perf_counter() - start)


def measure_model_rates(embedder, models, device: str) -> tuple[float, float]:
    """Return the rates of birchlog's networks and of transformers', on 224-pixel images."""
    import torch

    from birchlog.sources.embedding import siglip, torch_networks, torch_resize

    pixels = np.random.default_rng(0).integers(256, size=(BATCH_SIZE, 224, 224, 3), dtype=np.uint8)
    batch = torch_resize.upload_images([{"pixels": item} for item in pixels], device, torch.float16)
    path = siglip.WEIGHTS.locate(embedder.dinov2.directory)
    networks = (
        torch_networks.load_siglip_vision(path, 224, device, torch.float16),
        embedder.dinov2.load_torch_network(device, torch.float16),
    )
    inputs = batch.pixels / 127.5 - 1
    return (
        measure_batch_rate(lambda: torch.cat([network(batch) for network in networks], dim=1)),
        measure_batch_rate(lambda: torch.cat([model(inputs).pooler_output for model in models], 1)),
    )


def run_plain_loop(models, paths: list[str], device: str) -> tuple[float, np.ndarray]:
    """Return the rate and the unit vectors of the loop that the model cards lead to."""
    import torch
    import transformers

    size = {"height": 224, "width": 224}
    normalization = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    processors = (
        transformers.SiglipImageProcessor(resample=Image.Resampling.BILINEAR),
        transformers.BitImageProcessor(size=size, do_center_crop=False, **normalization),
    )

    def embed_batch(batch_paths: list[str]) -> np.ndarray:
        images = [Image.open(path).convert("RGB") for path in batch_paths]
        vectors = [
            model(process(images, return_tensors="pt").pixel_values.to(device).half()).pooler_output
            for model, process in zip(models, processors, strict=True)
        ]
        return torch.cat([torch.nn.functional.normalize(part.float()) for part in vectors], 1).cpu()

    with torch.inference_mode():
        embed_batch(paths[:32])
        start, batches = time.perf_counter(), []
        while time.perf_counter() - start < 5 and 32 * len(batches) < len(paths):
            batches.append(embed_batch(paths[32 * len(batches) :][:32]))
        vectors = np.concatenate(batches)
    return len(vectors) / (time.perf_counter() - start), vectors


def run_birchlog(embedder, paths: list[str], directory: Path) -> tuple[float, np.ndarray]:
    """Return the rate and the features of `process_images`."""
    from birchlog.sources.embedding.pipeline import process_images
    from birchlog.sources.source import Source
    from birchlog.store.items.thumbnails import ThumbnailStore
    from birchlog.store.progress import ignore_progress

    source = Source(image_paths=paths)
    with tempfile.TemporaryDirectory(dir=directory) as project_directory:
        start = time.perf_counter()
        process_images(
            source, ThumbnailStore(Path(project_directory)), embedder, None, ignore_progress
        )
        return len(paths) / (time.perf_counter() - start), np.array(source.features)


def compute_least_cosine(actual: np.ndarray, expected: np.ndarray) -> float:
    """Return the least cosine over the rows of `expected`, and over both networks."""
    parts = zip(np.hsplit(actual[: len(expected)], [768]), np.hsplit(expected, [768]), strict=True)
    return min(
        ((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min()
        for a, b in parts
    )


def check_out_of_memory(embedder, paths: list[str], directory: Path, device: str) -> str:
    """Embed `paths` while another tensor fills all but 300 MB of the GPU."""
    import torch

    from birchlog.sources.embedding.batch_runner import get_runner
    from birchlog.sources.embedding.siglip import load_torch_network

    _, expected = run_birchlog(embedder, paths, directory)
    torch.cuda.empty_cache()
    filler = torch.empty(
        torch.cuda.mem_get_info()[0] - 300_000_000, dtype=torch.uint8, device=device
    )
    rate, actual = run_birchlog(embedder, paths, directory)
    del filler
    batch_size = get_runner(load_torch_network, embedder, device).batch_size
    return (
        f"With 300 MB free: batches of {batch_size}, {rate:,.0f} photos a second, "
        f"least cosine {compute_least_cosine(actual, expected):.5f}."
    )


def main() -> None:
    # The decoder's processes import this module, so its top level imports only Pillow and NumPy.
    import torch
    import transformers

    from birchlog.sources.embedding.registry import create_embedder
    from birchlog.sources.source import ReadOptions
    from birchlog.store.progress import ignore_progress

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    files = sorted(parser.parse_args().images.rglob("*.jpg"))[:200]
    tiles = [Image.open(file).convert("RGB") for file in files]
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch)
        models = create_reference_models(directory)
        embedder = create_embedder(ReadOptions(weights=directory), [], ignore_progress)
        start = time.perf_counter()
        if not (device := embedder.choose_device(1_000_000)):
            raise SystemExit("torch finds no GPU.")
        embedder.embed_batch([embedder.prepare_image(tiles[0])], device)
        print(f"Starting the device and the networks: {time.perf_counter() - start:.1f} s.")
        is_cuda = device.startswith("cuda")
        print(
            f"{torch.cuda.get_device_name(device) if is_cuda else device}, "
            f"{os.process_cpu_count()} cores, torch {torch.__version__}, "
            f"transformers {transformers.__version__}"
        )
        models = [model.to(device, torch.float16) for model in models]
        model_rates = measure_model_rates(embedder, models, device)
        print(
            "Networks alone: birchlog {:,.0f}, transformers {:,.0f} a second.".format(*model_rates)
        )
        print(
            "| photos | birchlog | plain loop | ratio | decoder, share of the limit "
            "| with a resize | cosine |"
        )
        for photo_set in reversed(PHOTO_SETS):
            with tempfile.TemporaryDirectory(dir=directory) as photo_directory:
                paths = write_photos(tiles, Path(photo_directory), photo_set)
                os.sync()
                decoder_rates = measure_decoder_rates(paths)
                plain_rate, expected = run_plain_loop(models, paths, device)
                rate, actual = run_birchlog(embedder, paths, directory)
                decoder_cells = " | ".join(
                    f"{decoder_rate:,.0f}, {rate / min(decoder_rate, max(model_rates)):.0%}"
                    for decoder_rate in decoder_rates
                )
                print(
                    f"| {len(paths):,} of {photo_set[0]} x {photo_set[1]} | {rate:,.0f} "
                    f"| {plain_rate:,.0f} | {rate / plain_rate:.1f} | {decoder_cells} "
                    f"| {compute_least_cosine(actual, expected):.4f} |",
                    flush=True,
                )
                if is_cuda and photo_set == PHOTO_SETS[0]:
                    print(check_out_of_memory(embedder, paths[:4096], directory, device))


if __name__ == "__main__":
    main()
