"""Text detection and recognition."""

import json
from functools import partial

from mindocr.data import build_dataset

from tests.support import encode, picture

WORD = {"transcription": "word", "points": [[20, 20], [90, 22], [90, 50], [20, 48]]}
DECODE = {"DecodeImage": {"img_mode": "RGB"}}
PIXELS = {"NormalizeImage": {"mean": "imagenet", "std": "imagenet"}, "ToCHWImage": None}
MAPS = {
    "DetLabelEncode": None,
    "RandomHorizontalFlip": None,
    "RandomCropWithBBox": {"crop_size": (64, 64)},
    "ValidatePolygons": None,
    "ShrinkBinaryMap": None,
    "BorderMap": None,
    "RandomColorAdjust": {"brightness": 0.1, "saturation": 0.5},
}
TEXT = {"RecCTCLabelEncode": {"max_text_len": 8}, "RecResizeImg": {"image_shape": [32, 100]}}


def loader(folder, kind, steps, columns, is_train=False, workers=1, batch_size=2, **options):
    lines = []
    for n in range(5):
        (folder / f"{n}.jpg").write_bytes(encode(picture(96, 128, seed=n)))
        label = json.dumps([WORD] * (1 + n % 2)) if kind == "DetDataset" else "a" * (n + 1)
        lines.append(f"{n}.jpg\t{label}\n")
    (folder / "labels.txt").write_text("".join(lines))
    source = {
        "type": kind,
        "data_dir": folder.name,
        "label_file": f"{folder.name}/labels.txt",
        "transform_pipeline": [{name: each} for name, each in (DECODE | steps | PIXELS).items()],
        "output_columns": columns.split(),
    }
    reading = {"shuffle": is_train, "batch_size": batch_size, "num_workers": workers}
    return build_dataset(source | options, reading, is_train=is_train)


detection = partial(loader, kind="DetDataset")
recognition = partial(loader, kind="RecDataset")
training = partial(detection, steps=MAPS, columns="image binary_map mask thresh_map", is_train=True)

CASES = {
    "fixed_detection": partial(
        detection,
        steps={"DetLabelEncode": None, "DetResize": {"target_size": [64, 96]}},
        columns="image polys ignore_tags shape_list",
        batch_size=1,
    ),
    "fixed_recognition": partial(
        recognition, steps=TEXT, columns="image text_seq text_padded length img_path"
    ),
    "detection": training,
    "processes": partial(training, workers=2),
    "built_in_transforms": partial(training, use_minddata=True),
    "svtr": partial(
        recognition,
        steps={"SVTRRecAug": {"geometry_p": 1, "colorjitter_p": 1}} | TEXT,
        columns="image text_seq",
        is_train=True,
    ),
}
