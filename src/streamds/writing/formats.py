"""The formats that can be written. Each one's libraries are imported on use."""

from streamds.core.lazy import extra
from streamds.writing.encoder import Encoder

_JSON_COMPRESSIONS = {"jsonl": None, "jsonl.gz": "gzip", "jsonl.zst": "zstd"}
FORMATS = ("parquet", *_JSON_COMPRESSIONS, "tar", "tfrecord")


def encoder_for(format: str, rank_tag: str) -> Encoder:
    if format == "parquet":
        extra("pyarrow", "parquet", "writing Parquet")
        from streamds.writing.parquet import ParquetEncoder

        return ParquetEncoder()
    if format == "tar":
        from streamds.writing.tar import TarEncoder

        return TarEncoder(f"row{rank_tag}-")
    if format == "tfrecord":
        from streamds.writing.tfrecord import TFRecordEncoder

        return TFRecordEncoder()
    from streamds.writing.json_lines import JsonLinesEncoder

    return JsonLinesEncoder(_JSON_COMPRESSIONS[format])
