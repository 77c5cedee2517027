"""Image classification."""

from functools import partial

from mindcv.data import create_dataset, create_loader, create_transforms

from tests.labelled_files import write_cifar, write_mnist
from tests.support import write_image_folder


def photos(folder, source=None, loader=None, **augmentation):
    write_image_folder(folder / "train", {"cat": 24, "dog": 25})
    data = create_dataset("imagenet", str(folder), **(source or {}))
    steps = create_transforms("imagenet", 32, is_training=True, **augmentation)
    options = {"is_training": True, "num_classes": 2} | (loader or {})
    return create_loader(data, 4, drop_remainder=True, transform=steps, **options)


def evaluation(folder):
    write_image_folder(folder / "val", {"cat": 3, "dog": 2})
    data = create_dataset("imagenet", str(folder), "val", shuffle=False)
    return create_loader(data, 2, transform=create_transforms("imagenet", 32))


def mnist(folder):
    write_mnist(folder)
    data = create_dataset("mnist", str(folder), shuffle=False)
    assert data.num_classes() == 10
    return create_loader(data, 4, transform=create_transforms("mnist", 32))


def cifar(folder):
    write_cifar(folder / "data_batch_1.bin", 10_000)
    data = create_dataset("cifar10", str(folder), num_samples=10)
    return create_loader(data, 4, transform=create_transforms("cifar10", 24, is_training=True))


CASES = {
    "fixed_evaluation": evaluation,
    "fixed_mnist": mnist,
    "cifar": cifar,
    "jitter_and_erasing": partial(photos, color_jitter=0.4, re_prob=0.5, vflip=0.5),
    "mixup": partial(photos, loader={"mixup": 0.2, "cutmix": 1.0, "cutmix_prob": 1.0}),
    "shard": partial(photos, source={"num_shards": 2, "shard_id": 1}),
    "repeated": partial(photos, source={"num_aug_repeats": 3, "num_shards": 2, "shard_id": 1}),
    "processes": partial(
        photos,
        loader={"num_parallel_workers": 2, "python_multiprocessing": True},
        auto_augment="randaug-m7",
    ),
    **{
        policy: partial(photos, auto_augment=policy, interpolation="bicubic")
        for policy in (
            "randaug-m9-mstd0.5-inc1",
            "autoaug",
            "autoaugr",
            "augmix",
            "3a",
            "trivialaugwide",
        )
    },
}
