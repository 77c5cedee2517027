"""The names that MindSpore has in each of its vision modules, and streamds does not."""

TRANSFORMS = """
    AdjustBrightness AdjustContrast AdjustGamma AdjustHue AdjustSaturation AdjustSharpness Affine
    AutoAugment BoundingBoxAugment ConvertColor DecodeVideo Erase HsvToRgb LinearTransformation
    MixUp NormalizePad PadToSize Perspective Posterize RandomAdjustSharpness RandomAutoContrast
    RandomCropWithBBox RandomEqualize RandomHorizontalFlipWithBBox RandomInvert RandomLighting
    RandomPerspective RandomResizeWithBBox RandomResizedCropWithBBox RandomVerticalFlipWithBBox
    ResizeWithBBox RgbToHsv Rotate SlicePatches Solarize TenCrop TrivialAugmentWide UniformAugment
    not_random
"""

UTILS = """
    AutoAugmentPolicy ConvertMode ImageReadMode SliceMode VideoDecoder encode_jpeg encode_png
    get_image_num_channels get_image_size read_file read_image read_video read_video_timestamps
    write_file write_jpeg write_png
"""
