"""The names that MindSpore has in each of its vision modules, and streamds does not."""

TRANSFORMS = """
    AdjustGamma AdjustHue Affine
    BoundingBoxAugment Erase HsvToRgb LinearTransformation
    MixUp NormalizePad PadToSize Posterize RandomAdjustSharpness RandomAutoContrast
    RandomCropWithBBox RandomEqualize RandomHorizontalFlipWithBBox RandomInvert RandomLighting
    RandomResizeWithBBox RandomResizedCropWithBBox RandomVerticalFlipWithBBox
    ResizeWithBBox RgbToHsv Rotate Solarize TenCrop UniformAugment
    not_random
"""

UTILS = """
    ImageReadMode VideoDecoder encode_jpeg encode_png
    get_image_num_channels get_image_size read_file read_image read_video read_video_timestamps
    write_file write_jpeg write_png
"""
