"""Coloured boxes on noise, in COCO's layout. The colour gives the class."""

import json

import cv2
import numpy
from mmdet.datasets import CocoDataset

SIZE = 64
COLOURS = [(230, 40, 40), (40, 230, 40), (40, 40, 230)]
VALIDATION_IMAGES = 8


def generate(root, count):
    random = numpy.random.default_rng(0)
    (root / "annotations").mkdir(parents=True)
    _split(root, "train2017", count, random)
    _split(root, "val2017", VALIDATION_IMAGES, random)


def _split(root, name, count, random):
    (root / name).mkdir()
    images, boxes = [], []
    for number in range(1, count + 1):
        pixels = random.integers(90, 140, (SIZE, SIZE, 3), dtype=numpy.uint8)
        width, height = random.integers(SIZE // 3, 2 * SIZE // 3, 2).tolist()
        left, top = random.integers([SIZE - width, SIZE - height]).tolist()
        kind = number % len(COLOURS)
        pixels[top : top + height, left : left + width] = COLOURS[kind]
        cv2.imwrite(str(root / name / f"{number}.jpg"), pixels)
        images.append({"id": number, "file_name": f"{number}.jpg", "width": SIZE, "height": SIZE})
        box = {"bbox": [left, top, width, height], "area": width * height, "iscrowd": 0}
        boxes.append({"id": number, "image_id": number, "category_id": kind + 1, **box})
    classes = enumerate(CocoDataset.METAINFO["classes"], 1)
    categories = [{"id": number, "name": label} for number, label in classes]
    content = {"info": {}, "images": images, "annotations": boxes, "categories": categories}
    (root / "annotations" / f"instances_{name}.json").write_text(json.dumps(content))
