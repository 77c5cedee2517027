"""The choices that image transforms offer."""

from enum import Enum, IntEnum


class Inter(IntEnum):
    """How to interpolate. ANTIALIAS needs a PIL image. AREA and PILCUBIC make an array of one.

    Example:
        >>> vision.Resize(2, vision.Inter.NEAREST)(np.zeros((4, 4), np.uint8)).shape
        (2, 2)
    """

    NEAREST = 0
    ANTIALIAS = 1
    BILINEAR = LINEAR = 2
    BICUBIC = CUBIC = 3
    AREA = 4
    PILCUBIC = 5


class Border(str, Enum):  # noqa: UP042
    """How to pad: with a value, the edge pixel, or a mirror image without or with the edge.

    Example:
        >>> vision.RandomCrop(4, 1, padding_mode=vision.Border.EDGE)(np.ones((2, 2)))[0]
        array([1., 1., 1., 1.])
    """

    CONSTANT = "constant"
    EDGE = "edge"
    REFLECT = "reflect"
    SYMMETRIC = "symmetric"


class ImageBatchFormat(IntEnum):
    """Whether a batch of images has its channels last or first.

    Example:
        >>> vision.CutMixBatch(vision.ImageBatchFormat.NCHW).image_batch_format.name
        'NCHW'
    """

    NHWC = 0
    NCHW = 1
