"""How many rows go into a chunk."""

# A hand-off between the loop and a thread costs about 0.15 ms, so a chunk should take far longer.
TARGET_SECONDS = 0.04
MAX_ROWS = 4096
MAX_BYTES = 8 * 2**20
_GROWTH = 4


class ChunkSizer:
    """Starts at one row, for a quick first result, and follows the measured cost of a row."""

    def __init__(self, max_bytes: int) -> None:
        self.rows = 1
        self.row_bytes: int | None = None  # What a row in progress holds: its input and output.
        self.limit_bytes(max_bytes)

    def limit_bytes(self, max_bytes: int) -> None:
        self.max_bytes = max(min(max_bytes, MAX_BYTES), 1)

    def record(self, rows: int, nbytes: int, seconds: float) -> None:
        if not rows:
            return
        self.row_bytes = max(nbytes // rows, 1)
        by_time = int(TARGET_SECONDS * rows / max(seconds, 1e-9))
        by_bytes = self.max_bytes // self.row_bytes
        self.rows = max(min(by_time, by_bytes, max(self.rows, rows * _GROWTH), MAX_ROWS), 1)

    def rows_from(self, position: int, batch_size: int) -> int:
        """The size of the chunk that starts at `position`: whole batches, or part of one."""
        to_boundary = batch_size - position % batch_size
        if self.rows < batch_size or to_boundary < batch_size:
            return min(self.rows, to_boundary)
        return self.rows - self.rows % batch_size
