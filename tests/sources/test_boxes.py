"""COCO and YOLO annotations as items, and their export with corrected classes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image
from ruamel.yaml import YAML
from support.archives import list_files, write_archive

import birchlog
from birchlog import BirchlogError
from birchlog.sources.loading import read_source
from birchlog.sources.notices import BoxesSkipped
from birchlog.sources.source import ReadOptions
from birchlog.store.items.image_access import decode_locator
from birchlog.store.items.images import UnreadableImageError

pytestmark = pytest.mark.usefixtures("temporary_working_directory")
PIXELS = np.random.default_rng(0).integers(256, size=(40, 80, 3), dtype=np.uint8)


def save_image(name, pixels=PIXELS, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(name, **options)


def write_text(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, newline="")


def read(path, **options):
    return read_source(Path(path), ReadOptions(**options))


def read_crop(source, row):
    return np.asarray(decode_locator(source.image_paths[row])).tolist()


@pytest.fixture
def coco():
    save_image("set/val2017/a.png")
    boxes = [[10 * index, 5, 10, 20] for index in range(5)] + [[70, 30, 50, 50]]
    annotations = [
        {"id": 10 + index, "image_id": 1, "category_id": 3 + index % 2 * 4, "bbox": box, "x": [1.5]}
        for index, box in enumerate(boxes)
    ]
    common = {"image_id": 1, "category_id": 3}
    annotations += [
        {"id": 20, **common, "segmentation": [[2, 3, 9, 3, 5, 8]]},
        {"id": 21, **common, "bbox": [0, 0, 9, 9], "iscrowd": 1, "segmentation": {"counts": "a"}},
        {"id": 22, **common, "bbox": [5, 5, 0, 9]},
        {"id": 23, **common, "bbox": [80, 5, 9, 9]},
        {"id": 24, **common, "bbox": [0, 0, 9, 9], "image_id": 9},
    ]
    document = {
        "info": {"year": 2017},
        "images": [
            {"id": 1, "file_name": "a.png", "width": 80, "height": 40},
            {"id": 2, "file_name": "empty.png", "width": 80, "height": 40},
        ],
        "annotations": annotations,
        "categories": [{"id": 3, "name": "cat", "colour": "red"}, {"id": 7, "name": "hot  dog"}],
    }
    write_text("set/annotations/instances_val2017.json", "\ufeff" + json.dumps(document))
    return Path("set/annotations/instances_val2017.json"), document


def test_each_usable_coco_box_is_an_item(coco):
    source = read(coco[0])
    assert source.ids == [f"a.png#{id_}" for id_ in (10, 11, 12, 13, 14, 15, 20, 21)]
    assert source.labels[:2] == ["cat", "hot  dog"]
    assert read_crop(source, 1) == PIXELS[5:25, 10:20].tolist()
    assert read_crop(source, 5) == PIXELS[30:, 70:].tolist()
    assert read_crop(source, 6) == PIXELS[3:8, 2:9].tolist()
    zoomed = np.asarray(decode_locator(source.image_paths[1], with_context=True))
    is_outline = (zoomed != PIXELS).any(axis=2)
    assert is_outline[4:26, 9:21].sum() == is_outline.sum() == 22 * 12 - 20 * 10
    skipped = {n.first_id: n.reason for n in source.notices if isinstance(n, BoxesSkipped)}
    assert list(skipped.values()) == ["no area", "outside the image", "an unknown image"]

    archive = write_archive(
        Path("val.zip"), [("val2017/a.png", Path("set/val2017/a.png").read_bytes())]
    )
    shutil.rmtree("set/val2017")
    with pytest.raises(BirchlogError, match="--images"):
        read(coco[0])
    assert read_crop(read(coco[0], images=archive), 1) == PIXELS[5:25, 10:20].tolist()


def test_the_declared_size_says_whether_a_box_ignores_exif_or_a_resize():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    save_image("a.png", np.rot90(PIXELS), exif=exif)
    cases = [
        ((80, 40), [10, 5, 30, 20]),
        ((40, 80), [5, 40, 20, 30]),
        ((160, 80), [20, 10, 60, 40]),
        ((None, None), [10, 5, 30, 20]),
        ((50, 50), [10, 5, 30, 20]),
    ]
    images = [
        {"id": index, "file_name": "a.png", "width": width, "height": height}
        for index, ((width, height), _) in enumerate(cases)
    ]
    annotations = [{"id": 1, "image_id": i, "bbox": box} for i, (_, box) in enumerate(cases)]
    write_text("a.json", json.dumps({"images": images, "annotations": annotations}))
    source = read("a.json")
    assert len(set(source.ids)) == 5
    assert all(read_crop(source, row) == PIXELS[5:25, 10:40].tolist() for row in range(4))
    with pytest.raises(UnreadableImageError, match="50 x 50"):
        read_crop(source, 4)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "[]", "not a COCO file"),
        ("a.json", '{"images": [], "annotations": []}', "no usable box"),
        ("a.json", '{"images": [{"id": 1}, {"id": 1}], "annotations": []}', "two images"),
        ("a.yaml", "a: [", "not valid YAML"),
        ("a.yaml", "names: !!python/object/apply:os.getcwd []", "has a file of labels"),
        ("a.yaml", "names: {a: b}", "each class number"),
        ("a.yaml", "names: [a]\ntrain: gone", "names gone"),
    ],
)
def test_an_invalid_file_is_refused(name, text, message):
    write_text(name, text)
    with pytest.raises(BirchlogError, match=message):
        read(name)


def test_a_coco_export_changes_only_what_was_confirmed(invoke_cli, init_project, coco):
    path, document = coco
    init_project(path)
    with birchlog.open("p.birchlog") as project:
        project.review(project.labels[0], move={0: "hot dog", 1: "bird"})
        project.review(project.new_cluster(), accept=[2])
        project.remove([3])
        project.recluster()
    message = invoke_cli("export", "p.birchlog", "out.json").stderr
    assert "class of 2, and dropped 1" in message and "1 item in clusters without" in message
    annotations = document["annotations"]
    annotations[0]["category_id"], annotations[1]["category_id"] = 7, 8
    del annotations[3]
    document["categories"].append({"id": 8, "name": "bird", "supercategory": ""})
    assert json.loads(Path("out.json").read_text()) == document

    with birchlog.open("p.birchlog") as project:
        project.export("again.json", annotations="out.json")
        assert json.loads(Path("again.json").read_text()) == document
        for name, error in {
            path: "file to correct",
            "out.json": "exists",
            "a.yaml": "format",
        }.items():
            with pytest.raises(BirchlogError, match=error):
                project.export(name)
    invoke_cli("export", "p.birchlog", "crops")
    assert np.asarray(Image.open("crops/bird/a.png")).tolist() == PIXELS[5:25, 10:20].tolist()


def test_predictions_are_written_only_from_min_confidence_on(init_project, photo_directory):
    for photo in list(photo_directory.rglob("*.jpg")):
        write_text(photo.with_suffix(".txt"), "0 0.5 0.5 0.8 0.8")
    write_text(photo_directory / "classes.txt", "thing")
    init_project(photo_directory / "classes.txt")
    with birchlog.open("p.birchlog") as project:
        names = [id_.partition("/")[0] for id_ in project.catalog.ids]
        project.review(project.labels[0], move={row: names[row] for row in range(12) if row % 4})
        project.recluster()
        assert project.export("a/classes.txt").annotations.unconfirmed_count == 3
        project.export("b/classes.txt", min_confidence=0.01)
    assert read("a/classes.txt").labels == [names[row] if row % 4 else "thing" for row in range(12)]
    assert read("b/classes.txt").labels == names


def test_boxes_that_are_not_embedded_yet_are_kept(create_partial_project, coco):
    path, document = coco
    with birchlog.open(create_partial_project(path, size=3)) as project:
        with pytest.raises(BirchlogError, match="Only"):
            project.export("out.json")
        project.export("out.json", partial=True)
    assert json.loads(Path("out.json").read_text()) == document


LABELS = (
    "\ufeff0 0.25 0.5 0.25 0.5\r\n\r\n1.0 0.5 0.5 0.25 0.5 0.93\r\n"
    "3 0.1 0.1 0.2 0.1 0.15 0.5\r\n0 x\r\n0 0.8 0.5 0.1 0.5\r\n0 0.8 0.5 0.1 0.5"
)


@pytest.mark.parametrize(
    ("files", "source_name", "image_directory", "label_directory"),
    [
        (
            {"data.yaml": "names: [no, dog]\ntrain: ../t/images"},
            "data.yaml",
            "t/images",
            "t/labels",
        ),
        (
            {"data.yaml": "path: /gone\nnames: {0: no, 1: dog}\nval: [images]"},
            "",
            "images",
            "labels",
        ),
        ({"a.yml": "names: [no, dog]\nval: l.txt", "l.txt": "./x/a.png"}, "a.yml", "x", "x"),
        ({"classes.txt": "no\r\ndog\r\n"}, "", "images/t", "labels/t"),
        ({"labels/classes.txt": "no\ndog"}, "labels/classes.txt", "images", "labels"),
        ({"classes.txt": "no\ndog"}, "classes.txt", ".", "."),
    ],
)
def test_the_usual_yolo_layouts(files, source_name, image_directory, label_directory):
    for name, text in {**files, f"{label_directory}/a.txt": LABELS}.items():
        write_text(f"set/{name}", text)
    save_image(f"set/{image_directory}/a.png")
    source = read(f"set/{source_name}")
    assert source.ids == [f"{Path(image_directory, 'a.png')}#{line}" for line in (1, 3, 4, 6, 7)]
    assert source.labels == ["no", "dog", "3", "no", "no"]
    assert read_crop(source, 0) == PIXELS[10:30, 10:30].tolist()
    assert read_crop(source, 2) == PIXELS[4:20, 8:16].tolist()


@pytest.mark.parametrize("name", ["data.yaml", "classes.txt"])
def test_a_yolo_export_is_a_whole_data_set(invoke_cli, init_project, name):
    settings = "path: .\ntrain: images  # all\ntest: gone\nnc: 2\nnames: [cat, dog]\nextra: 1\n"
    write_text(f"set/{name}", settings if name == "data.yaml" else "cat\ndog\n")
    write_text("set/labels/a.txt", LABELS)
    write_text("set/labels/orphan.txt", "1 0.5 0.5 1 1\n")
    save_image("set/images/a.png")
    save_image("set/images/background.png")
    original = list_files(Path("set"))
    init_project("set", "p.birchlog", "--label-column", "class")
    with birchlog.open("p.birchlog") as project:
        project.review(project.labels[0], move={0: "dog", 1: "no"})
        project.remove([3])
    with pytest.raises(BirchlogError, match="not empty"):
        invoke_cli("export", "p.birchlog", name)
    invoke_cli("export", "p.birchlog", f"out/{name}")
    expected = LABELS.replace("0 0.25", "1 0.25").replace("1.0 ", "4 ")
    expected = expected.replace("0 0.8 0.5 0.1 0.5\r\n", "")
    exported = dict(list_files(Path("out")))
    assert exported == dict(original) | {"labels/a.txt": expected.encode(), name: exported[name]}
    assert list_files(Path("set")) == original
    if name == "data.yaml":
        assert b"# all" in exported[name] and b"'no'" in exported[name]
        assert YAML().load(exported[name]) == YAML().load(settings) | {
            "path": str(Path("out").resolve()),
            "nc": 5,
            "names": ["cat", "dog", "2", "3", "no"],
        }
    assert read("out").labels == ["dog", "no", "3", "cat"]

    # The lines have moved, and one of two equal boxes is gone. Nothing more may be dropped.
    invoke_cli("export", "p.birchlog", f"again/{name}", "--annotations", "out", "--copy")
    assert Path("again/labels/a.txt").read_bytes() == expected.encode()


def test_a_map_of_names_keeps_its_gaps(init_project):
    write_text("set/data.yaml", "names:\n  1: cat\n  5: dog\n")
    write_text("set/labels/a.txt", "".join(f"5 0.{x} 0.5 0.1 0.5\n" for x in range(1, 5)))
    save_image("set/images/a.png")
    init_project("set")
    with birchlog.open("p.birchlog") as project:
        project.review(project.labels[0], move={0: "bird"})
        project.export("out/data.yaml")
    assert YAML().load(Path("out/data.yaml")) == {"names": {1: "cat", 5: "dog", 6: "bird"}}
    assert Path("out/labels/a.txt").read_text().startswith("6 0.1")


def test_a_project_of_whole_photos_never_gets_boxes(invoke_cli, init_project, photo_directory):
    init_project(photo_directory)
    write_text(photo_directory / "classes.txt", "a")
    write_text(photo_directory / "labels/1.txt", "0 0.5 0.5 0.5 0.5")
    assert "12 known" in invoke_cli("add", "p.birchlog", photo_directory).stderr
    with pytest.raises(BirchlogError, match="Only a project made from COCO"):
        invoke_cli("export", "p.birchlog", "out.json")
