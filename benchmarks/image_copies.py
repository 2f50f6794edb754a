"""Image collections with planted copies, for the benchmark of duplicates."""

import io
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from . import data

type Edit = Callable[[Image.Image, np.random.Generator], Image.Image]


def resize_image(image: Image.Image, generator: np.random.Generator) -> Image.Image:
    """Scale by 0.25 to 0.75, or by 1.5 to 3 if the image is under 64 pixels."""
    factor = generator.uniform(0.25, 0.75) if min(image.size) >= 64 else generator.uniform(1.5, 3)
    return image.resize((round(image.width * factor), round(image.height * factor)))


def recompress_image(image: Image.Image, generator: np.random.Generator) -> Image.Image:
    image.save(buffer := io.BytesIO(), "JPEG", quality=int(generator.integers(15, 60)))
    return Image.open(buffer)


def crop_image(image: Image.Image, generator: np.random.Generator) -> Image.Image:
    """Keep 60% to 95% of each side, at a random offset."""
    size = generator.uniform(0.6, 0.95, 2) * image.size
    corner = generator.random(2) * (image.size - size)
    return image.crop((*corner, *(corner + size)))


def recolour_image(image: Image.Image, generator: np.random.Generator) -> Image.Image:
    """Change the brightness, contrast, saturation, gamma or hue, or convert to grey."""
    factor = generator.choice([0.6, 0.75, 1.25, 1.5])
    hue, saturation, value = image.convert("HSV").split()
    shift = int(generator.integers(20, 236))
    variants = [
        ImageEnhance.Brightness(image).enhance(factor),
        ImageEnhance.Contrast(image).enhance(factor),
        ImageEnhance.Color(image).enhance(factor),
        image.point(lambda level: round(255 * (level / 255) ** factor)),
        Image.merge("HSV", (hue.point(lambda level: (level + shift) % 256), saturation, value)),
        ImageOps.grayscale(image),
    ]
    return variants[generator.integers(len(variants))].convert("RGB")


def rotate_image(image: Image.Image, generator: np.random.Generator) -> Image.Image:
    """Rotate by 2 to 30 degrees, with black corners, on the same canvas or a larger one."""
    angle = generator.uniform(2, 30) * generator.choice([-1, 1])
    return image.rotate(angle, Image.Resampling.BICUBIC, expand=generator.random() < 0.5)


EDITS: dict[str, Edit] = {
    "exact": lambda image, _: image,
    "resized": resize_image,
    "recompressed": recompress_image,
    "cropped": crop_image,
    "recoloured": recolour_image,
    "mirrored": lambda image, _: ImageOps.mirror(image),
    "turned": lambda image, generator: image.rotate(90 * generator.integers(1, 4), expand=True),
    "rotated": rotate_image,
}


def load_photos(directory: Path) -> Iterator[Image.Image]:
    return (Image.open(path).convert("RGB") for path in sorted(directory.rglob("*.jpg")))


def load_garments(count: int, seed: int) -> Iterator[Image.Image]:
    """Return `count` Fashion-MNIST images: 28 x 28, grey, and centred on black."""
    pixels = np.random.default_rng(seed).choice(data.load_fashion_mnist()[0], count, replace=False)
    return (Image.fromarray(row.reshape(28, 28)).convert("RGB") for row in pixels)


def compose_objects(background: Image.Image, count: int, seed: int) -> Iterator[Image.Image]:
    """Yield `background` with a different garment each time, at 25% to 50% of its height."""
    generator = np.random.default_rng(seed)
    for garment in load_garments(count, seed):
        side = round(generator.uniform(0.25, 0.5) * min(background.size))
        enlarged = garment.convert("L").resize((side, side))
        corner = (np.array(background.size) - side) // 2 + generator.integers(-12, 13, 2)
        image = background.copy()
        image.paste(
            ImageOps.colorize(enlarged, "black", tuple(generator.integers(80, 256, 3).tolist())),
            tuple(corner.tolist()),
            enlarged.point(lambda level: min(255, 6 * level)),
        )
        yield image


def write_collection(
    directory: Path, originals: Iterable[Image.Image], copies_per_edit: int, seed: int
) -> None:
    """Save `originals` as N-original.png, and edited copies of distinct ones as N-EDIT.png."""
    generator, images = np.random.default_rng(seed), list(originals)
    directory.mkdir(parents=True)
    for index, image in enumerate(images):
        image.save(directory / f"{index}-original.png", compress_level=1)
    indexes = generator.permutation(len(images))[: copies_per_edit * len(EDITS)]
    for (name, edit), chosen in zip(EDITS.items(), indexes.reshape(len(EDITS), -1), strict=True):
        for index in chosen:
            edit(images[index], generator).save(directory / f"{index}-{name}.png", compress_level=1)
