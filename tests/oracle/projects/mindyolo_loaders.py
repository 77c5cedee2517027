"""Detection and instance segmentation."""

from functools import partial

from mindyolo.data import COCODataset, create_loader

from tests.support import encode, picture

BOX = "0.5 0.5 0.4 0.4"
POLYGON = "0.2 0.2 0.8 0.3 0.7 0.8 0.3 0.7"
LABELS = {"label_norm": {"xyxy2xywh_": True}, "label_pad": {"padding_size": 16}}
PIXELS = {"image_norm": {}, "image_transpose": {}}
MASKS = {"segment_poly2mask": {"mask_overlap": True, "mask_ratio": 4}}


def loader(folder, steps, shape=BOX, workers=1, shuffle=True, **options):
    for part in ("images", "labels"):
        (folder / part).mkdir()
    for n in range(7):
        (folder / f"images/{n}.jpg").write_bytes(encode(picture(48 + 8 * n, 80, seed=n)))
        (folder / f"labels/{n}.txt").write_text("".join(f"{c} {shape}\n" for c in range(1 + n % 3)))
    steps = [{"func_name": name, **arguments} for name, arguments in steps.items()]
    data = COCODataset(f"{folder.name}/images", 64, steps, batch_size=2, num_cls=3, **options)
    return create_loader(
        data,
        data.train_collate_fn if data.is_training else data.test_collate_fn,
        data.column_names_getitem,
        data.column_names_collate,
        batch_size=2,
        epoch_size=2,
        num_parallel_workers=workers,
        shuffle=shuffle,
        drop_remainder=data.is_training,
        python_multiprocessing=workers > 1,
    )


MOSAIC = {
    "mosaic": {},
    "resample_segments": {},
    "random_perspective": {"border": (-32, -32)},
    "hsv_augment": {},
    "fliplr": {},
}
training = partial(loader, is_training=True, augment=True)

CASES = {
    "fixed_evaluation": partial(loader, steps={"letterbox": {}} | PIXELS, shuffle=False),
    "fixed_boxes": partial(training, steps={"letterbox": {}} | LABELS | PIXELS, shuffle=False),
    "mosaic": partial(training, steps=MOSAIC | LABELS | PIXELS),
    "processes": partial(training, steps=MOSAIC | LABELS | PIXELS, workers=2),
    "masks": partial(
        training,
        steps={"resample_segments": {}, "letterbox": {}} | MASKS | LABELS | PIXELS,
        shape=POLYGON,
        return_segments=True,
    ),
}
