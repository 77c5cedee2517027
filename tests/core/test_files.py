import pytest

from streamds.core.files import write_atomically


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    target = tmp_path / "out"
    with write_atomically(str(target)) as file:
        file.write(b"old")
    with pytest.raises(KeyboardInterrupt), write_atomically(str(target)) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
