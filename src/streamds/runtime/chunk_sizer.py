"""How many rows go into a chunk."""

import math

# A hand-off between the loop and a thread costs about 0.15 ms, so a chunk should take far longer.
TARGET_SECONDS = 0.04
MAX_ROWS = 4096
WHOLE_CHUNK_FACTOR = 4  # Rows that NumPy takes all at once cost so little that a chunk needs more.
MAX_BYTES = 16 * 2**20
_GROWTH = 4
_REGROWTH = 8
_SMALLEST_PART = 8


class ChunkSizer:
    """Starts at one row, for a quick first result, and follows the measured cost of a row."""

    def __init__(self, max_bytes: int) -> None:
        self.rows = self._fewest_rows = 1
        self.row_bytes: int | None = None  # What a row in progress holds: its input and output.
        self.row_seconds = math.inf  # Of rows that are taken one by one.
        self._most_batches = MAX_ROWS
        self.limit_bytes(max_bytes)

    def hurry(self) -> None:
        """The consumer is waiting, so make the next chunk one batch, and then grow back."""
        self._most_batches = 1

    def learn_from(self, earlier: "ChunkSizer") -> None:
        """Start from what a sizer of the same op had found."""
        if earlier.row_bytes is not None:
            self.row_bytes, self._fewest_rows = earlier.row_bytes, earlier._fewest_rows
            self.rows = max(min(earlier.rows, self.max_bytes // max(self.row_bytes, 1)), 1)
            self.hurry()

    def limit_bytes(self, max_bytes: int) -> None:
        self.max_bytes = max(min(max_bytes, MAX_BYTES), 1)

    def record(self, rows: int, nbytes: int, seconds: float, *, at_once: bool = False) -> None:
        if not rows:
            return
        self.row_bytes = max(nbytes // rows, 1)
        self.row_seconds = self.row_seconds if at_once else max(seconds, 1e-9) / rows
        by_time = int(TARGET_SECONDS * rows / max(seconds, 1e-9))
        if seconds < TARGET_SECONDS / _SMALLEST_PART:  # Too brief to show that rows got slower.
            by_time = max(by_time, self.rows)
        self._fewest_rows = max(by_time // _SMALLEST_PART, 1)
        by_bytes = self.max_bytes // self.row_bytes
        most = MAX_ROWS * (WHOLE_CHUNK_FACTOR if at_once else 1)
        self.rows = max(min(by_time, by_bytes, max(self.rows, rows * _GROWTH), most), 1)

    def is_far_too_many(self, rows: int) -> bool:
        """Whether a chunk of that size must have been cut for much cheaper rows than these."""
        return rows > self.rows * _GROWTH

    def next_size(self, position: int, batch_size: int, share: int | None = None) -> int:
        """The size of the chunk that starts at `position`: whole batches, or part of one.

        It is cut down to `share` rows, as long as that leaves enough work to pay for a hand-off.
        """
        rows = self.rows if share is None else min(self.rows, max(share, self._fewest_rows))
        rows = min(rows, self._most_batches * batch_size)
        self._most_batches = min(self._most_batches * _REGROWTH, MAX_ROWS)
        to_boundary = batch_size - position % batch_size
        if rows < batch_size or to_boundary < batch_size:
            return min(rows, to_boundary)
        return rows - rows % batch_size
