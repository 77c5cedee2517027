"""The steps of `photos` on 4000 x 3000 JPEGs of 3 MB, which may be decoded at a smaller scale."""

from functools import partial

import photos
from contest import CORES, Contender, Target
from photo_steps import load_row
from photos import COLUMNS, fingerprint, verify

__all__ = ["COLUMNS", "fingerprint", "verify"]

ROWS = 200
SIZE = (4000, 3000)
DISTINCT = 10
TARGETS = [Target(1.3, peer="tensorflow")]

_streamds = partial(photos.streamds, persistent=True)
CONTENDERS = [
    Contender("streamds", "scaled_decode", partial(_streamds, scaled_decode=True)),
    Contender("streamds", "full scale", _streamds),
    Contender("mindspore", "full scale", partial(photos.mindspore, readers=1)),
    Contender(
        "torch",
        "OpenCV, scaled",
        partial(photos.torch_opencv, scaled=True),
        imports=("torchvision",),
    ),
    Contender("tensorflow", "decode_and_crop_jpeg", photos.tensorflow),
    Contender(
        "tensorflow", "decode_and_crop_jpeg, scaled", partial(photos.tensorflow, scaled=True)
    ),
    Contender("grain", "OpenCV, scaled, threads", partial(photos.grain_rows, scaled=True)),
    Contender(
        "grain",
        "OpenCV, scaled, processes",
        partial(photos.grain_batches, processes=CORES, scaled=True),
    ),
    Contender(
        "spdl", "OpenCV, scaled", partial(photos.spdl_rows, load_one=partial(load_row, scaled=True))
    ),
    Contender("loop", "OpenCV, scaled, threads", partial(photos.loop, scaled=True)),
]
ABSENT = {}
