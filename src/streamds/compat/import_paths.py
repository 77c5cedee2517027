"""The modules of ``mindspore.dataset``, so that a ported program's imports need no other change.

A list here says what MindSpore has in a module. Whichever of those names streamds has is there.
"""

from streamds.core.aliases import Alias

_TOP, _NAMES = "streamds", "streamds.compat.mindspore_names"
_VISION, _TRANSFORMS = "streamds.vision", "streamds.transforms"
_ARRAYS, _PIL = "streamds.compat.c_transforms", "streamds.compat.py_transforms"

_CORPORA = """
    AGNewsDataset AmazonReviewDataset CLUEDataset CMUArcticDataset Caltech101Dataset
    Caltech256Dataset CelebADataset CityscapesDataset CoNLL2000Dataset CocoDataset DBpediaDataset
    DIV2KDataset EMnistDataset EnWik9Dataset FakeImageDataset FlickrDataset Flowers102Dataset
    Food101Dataset GTZANDataset IMDBDataset IWSLT2016Dataset IWSLT2017Dataset KITTIDataset
    KMnistDataset LFWDataset LJSpeechDataset LSUNDataset LibriTTSDataset ManifestDataset
    Multi30kDataset OBSMindDataset OmniglotDataset PennTreebankDataset PhotoTourDataset
    Places365Dataset QMnistDataset RandomDataset RenderedSST2Dataset SBDataset SBUDataset
    SQuADDataset SST2Dataset STL10Dataset SUN397Dataset SVHNDataset SemeionDataset SogouNewsDataset
    SpeechCommandsDataset TedliumDataset UDPOSDataset USPSDataset VOCDataset WIDERFaceDataset
    WikiTextDataset YahooAnswersDataset YelpReviewDataset YesNoDataset
"""
_CLASSES = """
    AudioBaseDataset BatchDataset BucketBatchByLengthDataset BuiltinSampler ConcatDataset DebugHook
    DeserializedDataset DictIterator FilterDataset Implementation IterSampler Iterator LineReader
    MapDataset MappableDataset PaddedBatchDataset ProjectDataset RenameDataset RepeatDataset
    SentencePieceModel ShuffleDataset SkipDataset SourceDataset SyncWaitDataset TakeDataset
    TextBaseDataset TransferDataset TupleIterator UnionBaseDataset VisionBaseDataset ZipDataset
"""
_TYPES = "bool_ float16 float32 float64 int8 int16 int32 int64 string uint8 uint16 uint32 uint64 "
# MindSpore's star imports make these visible, though its manual has them elsewhere or not at all.
_STRAYS = """
    BlockReleasePair DummyIterator ExceptionHandler FuncWrapper GetOffloadModel MindRecordFromOBS
    OBSRuntime SamplerFn ToNumpy WorkerTarget check_iterator_cleanup close_worker create_obs_config
    detect_all_meta_files expand_path flatten_single_lists get_bucket_and_key get_callback_timeout
    get_debug_mode get_enable_watchdog get_error_samples_mode get_multiprocessing_start_method
    get_multiprocessing_timeout_interval get_num_parallel_workers get_prefetch_size get_seed
    get_video_backend init_cache_and_queue make_dataset_tuple make_sampler make_shard_files
    make_shard_samples mstype_to_detype mstypelist_to_detypelist select_sampler set_seed
    set_video_backend shuffle_to_shuffle_mode sync_wait_for_dataset to_list worker_is_alive
"""

TOP_LEVEL = Alias(
    "What ``streamds`` has for ported code alone.",
    (_NAMES, "streamds.dtype", "streamds.config"),
    _CORPORA + _CLASSES + _TYPES + _STRAYS,
)

_ENGINE = Alias(
    "The same names as `streamds`.", (_TOP, *TOP_LEVEL.homes), TOP_LEVEL.names, follows=True
)
_ENGINE_MODULES = """cache_client datasets datasets_audio datasets_standard_format datasets_text
    datasets_user_defined datasets_vision iterators serializer_deserializer"""
_SAMPLERS = Alias(
    "The samplers of `streamds`.",
    (_TOP, _NAMES),
    """BuiltinSampler DistributedSampler IterSampler PKSampler RandomSampler Sampler
    SequentialSampler Shuffle SubsetRandomSampler SubsetSampler WeightedRandomSampler
    select_sampler shuffle_to_shuffle_mode""",
)
_CALLBACKS = Alias("The callbacks of `streamds`.", (_TOP,), "DSCallback WaitedDSCallback")
_CONFIG = Alias("The same names as `streamds.config`.", ("streamds.config",), follows=True)


def _transforms_of(package: str, bases: str) -> Alias:
    summary = f"The same classes as `{package}`, under the longer name that ported code may use."
    return Alias(summary, (package,), bases, follows=True)


def _utils_of(package: str, names: str) -> Alias:
    summary = f"What `{package}` has beside transforms, under the name that ported code may use."
    return Alias(summary, (package,), names)


def _absent(names: str) -> Alias:
    return Alias("MindSpore has this module. Each of its names is absent here.", (), names)


_MODULES = {
    "engine": _ENGINE,
    **{f"engine.{name}": _ENGINE for name in _ENGINE_MODULES.split()},
    "engine.samplers": _SAMPLERS,
    "samplers": _SAMPLERS,
    "callback": _CALLBACKS,
    "callback.ds_callback": _CALLBACKS,
    "core.config": _CONFIG,
    "audio.transforms": _transforms_of("streamds.audio", "AudioTensorOperation"),
    "audio.utils": _utils_of(
        "streamds.audio",
        """BorderType DensityFunction FadeShape GainType Interpolation MelType Modulation NormMode
        NormType ResampleMethod ScaleType WindowType create_dct linear_fbanks melscale_fbanks""",
    ),
    "text.transforms": _transforms_of("streamds.text", "TextTensorOperation"),
    "text.utils": _utils_of(
        "streamds.text",
        """CharNGram FastText GloVe JiebaMode NormalizeForm SPieceTokenizerLoadType
        SPieceTokenizerOutType SentencePieceModel SentencePieceVocab Vectors Vocab to_bytes
        to_str""",
    ),
    "transforms.transforms": _transforms_of(
        _TRANSFORMS, "CompoundOperation PyTensorOperation TensorOperation clean_unused_executors"
    ),
    "transforms.c_transforms": Alias(
        "The same classes as `streamds.transforms`, under the module name of MindSpore 1.x.",
        (_TRANSFORMS,),
        "TensorOperation",
        follows=True,
    ),
    "transforms.py_transforms": Alias(
        "The Python transforms of MindSpore 1.x. All but `OneHotOp` are in `streamds.transforms`.",
        (_TRANSFORMS, _PIL),
        "Compose OneHotOp RandomApply RandomChoice RandomOrder not_random",
    ),
    "transforms.py_transforms_util": Alias(
        "Where MindSpore has `Implementation`.",
        (_NAMES,),
        """FuncWrapper Implementation all_numpy compose one_hot_encoding random_apply random_choice
        random_order""",
    ),
    "vision.transforms": _transforms_of(_VISION, "ImageTensorOperation VideoTensorOperation"),
    "vision.utils": _utils_of(
        _VISION,
        """AutoAugmentPolicy Border ConvertMode DecodeParams ImageBatchFormat ImageReadMode Inter
        SliceMode VideoDecoder VideoFrameDvpp encode_jpeg encode_png get_image_num_channels
        get_image_size parse_padding read_file read_image read_video read_video_timestamps
        write_file write_jpeg write_png""",
    ),
    "vision.c_transforms": Alias(
        "The array transforms of MindSpore 1.x. All but `Decode` are those of `streamds.vision`.",
        (_ARRAYS, _VISION),
        """AdjustGamma AutoAugment AutoAugmentPolicy AutoContrast Border BoundingBoxAugment
        CenterCrop ConvertColor ConvertMode Crop CutMixBatch CutOut Decode Equalize GaussianBlur
        HWC2CHW HorizontalFlip ImageBatchFormat Inter Invert MixUpBatch Normalize NormalizePad Pad
        RandomAdjustSharpness RandomAffine RandomAutoContrast RandomColor RandomColorAdjust
        RandomCrop RandomCropDecodeResize RandomCropWithBBox RandomEqualize RandomHorizontalFlip
        RandomHorizontalFlipWithBBox RandomInvert RandomLighting RandomPosterize RandomResize
        RandomResizeWithBBox RandomResizedCrop RandomResizedCropWithBBox RandomRotation
        RandomSelectSubpolicy RandomSharpness RandomSolarize RandomVerticalFlip
        RandomVerticalFlipWithBBox Rescale Resize ResizeWithBBox RgbToBgr Rotate SliceMode
        SlicePatches SoftDvppDecodeRandomCropResizeJpeg SoftDvppDecodeResizeJpeg UniformAugment
        VerticalFlip""",
    ),
    "vision.py_transforms": Alias(
        """The PIL transforms of MindSpore 1.x. All but `Cutout`, `Decode`, `Normalize` and `ToType`
        are those of `streamds.vision`.""",
        (_PIL, _VISION),
        """AdjustGamma AutoContrast Border CenterCrop Cutout Decode Equalize FiveCrop Grayscale
        HWC2CHW HsvToRgb Inter Invert LinearTransformation MixUp Normalize NormalizePad Pad
        RandomAffine RandomColor RandomColorAdjust RandomCrop RandomErasing RandomGrayscale
        RandomHorizontalFlip RandomLighting RandomPerspective RandomResizedCrop RandomRotation
        RandomSharpness RandomVerticalFlip Resize RgbToBgr RgbToHsv TenCrop ToPIL ToTensor ToType
        UniformAugment not_random""",
    ),
    "dataloader": _absent(
        """BatchSampler DataLoader Dataset DistributedSampler IterableDataset RandomSampler Sampler
        SequentialSampler TensorDataset default_collate default_convert get_worker_info"""
    ),
    "debug": _absent("DebugHook PrintDataHook PrintMetaDataHook"),
    "utils": _absent("LineReader imshow_det_bbox"),
}

MODULES = {f"streamds.{path}": alias for path, alias in _MODULES.items()}
