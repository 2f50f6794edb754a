"""The reference model and Hugging Face's loader, run as a script by the Python that has them.

That is the one named by BIRCHLOG_PEER_PYTHON, or else this one. It needs torch, transformers,
datasets and Pillow, but not birchlog.
"""

import json
import os
import subprocess
import sys
import time

PYTHON = os.environ.get("BIRCHLOG_PEER_PYTHON", sys.executable)
BATCH_SIZE = 16


def is_available() -> bool:
    probe = (
        "from importlib.metadata import version as v; v('torch'), v('transformers'), v('datasets')"
    )
    return subprocess.run([PYTHON, "-c", probe], capture_output=True).returncode == 0


def call_function(function: str, **arguments: object) -> dict:
    request = json.dumps(arguments, default=str).encode()
    # -P keeps the modules in this directory from shadowing installed ones.
    process = subprocess.run([PYTHON, "-P", __file__, function], input=request, capture_output=True)
    if process.returncode:
        raise RuntimeError(process.stderr.decode())
    return json.loads(process.stdout)


def embed_images(paths: list[str], side: int = 224, dtype: str = "float32") -> dict:
    """Return unit vectors, and the seconds for decoding and embedding after one warm-up batch."""
    import torch
    from PIL import Image
    from transformers import AutoModel, BitImageProcessorPil

    name, torch_dtype = "facebook/dinov2-small", getattr(torch, dtype)
    sizes = {"size": {"height": side, "width": side}, "do_center_crop": False}
    processor = BitImageProcessorPil.from_pretrained(name, **sizes)
    model = AutoModel.from_pretrained(name, dtype=torch_dtype).eval()

    def embed_batch(batch_paths: list[str]) -> torch.Tensor:
        inputs = processor(
            [Image.open(path).convert("RGB") for path in batch_paths], return_tensors="pt"
        )
        return model(inputs.pixel_values.to(torch_dtype)).pooler_output.float()

    return time_batches(embed_batch, paths)


def embed_with_siglip(paths: list[str], dtype: str = "float32") -> dict:
    """Return SigLIP 2's unit vectors, and the seconds for it and DINOv2 together."""
    import torch
    from PIL import Image
    from transformers import AutoModel, SiglipImageProcessorPil

    name, torch_dtype = "google/siglip2-base-patch16-224", getattr(torch, dtype)
    processor = SiglipImageProcessorPil(resample=Image.Resampling.BILINEAR)
    model = AutoModel.from_pretrained(name, dtype=torch_dtype).vision_model.eval()

    def embed_batch(batch_paths: list[str]) -> torch.Tensor:
        images = [Image.open(path).convert("RGB") for path in batch_paths]
        pixels = processor(images, return_tensors="pt").pixel_values
        return model(pixels.to(torch_dtype)).pooler_output

    result = time_batches(embed_batch, paths)
    result["seconds"] += embed_images(paths, dtype=dtype)["seconds"]
    return result


def embed_texts(texts: list[str], name: str, dtype: str = "float32") -> dict:
    """Return the mean-pooled unit vectors of the model `name`, and the seconds."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModel.from_pretrained(name, dtype=getattr(torch, dtype)).eval()

    def embed_batch(batch_texts: list[str]) -> torch.Tensor:
        inputs = tokenizer(batch_texts, padding=True, truncation=True, return_tensors="pt")
        return (model(**inputs).last_hidden_state * inputs.attention_mask[..., None]).sum(1)

    return time_batches(embed_batch, texts)


def time_batches(embed_batch, items: list[str]) -> dict:
    """Return unit vectors of `items`, and the seconds for them after one warm-up batch."""
    import torch

    with torch.inference_mode():
        embed_batch(items[:BATCH_SIZE])
        start = time.perf_counter()
        offsets = range(0, len(items), BATCH_SIZE)
        vectors = torch.cat(
            [embed_batch(items[offset : offset + BATCH_SIZE]) for offset in offsets]
        )
        seconds = time.perf_counter() - start
    return {"seconds": seconds, "vectors": torch.nn.functional.normalize(vectors.float()).tolist()}


def load_image_tree(directory: str, cache_directory: str) -> dict:
    """Return the label of each id, as read by the imagefolder loader."""
    from datasets import load_dataset

    start = time.perf_counter()
    (split,) = load_dataset("imagefolder", data_dir=directory, cache_dir=cache_directory).values()
    names = split.features["label"].names
    labels = {item["id"]: names[item["label"]] for item in split if item["image"].width}
    return {"seconds": time.perf_counter() - start, "labels": labels}


if __name__ == "__main__":
    functions = embed_images, embed_with_siglip, embed_texts, load_image_tree
    function = {function.__name__: function for function in functions}[sys.argv[1]]
    print(json.dumps(function(**json.load(sys.stdin))))
