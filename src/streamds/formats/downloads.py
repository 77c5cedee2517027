"""Looking through the folder that a dataset was downloaded to."""

from streamds import storage


def visible_files(folder: str) -> list[str]:
    """The names of the files in a folder, sorted, without hidden ones."""
    return sorted(entry.name for entry in _visible(folder) if entry.is_file())


def describe_folder(folder: str) -> str:
    """What a folder holds, for a message about what it lacks."""
    entries = _visible(folder)
    names = sorted(entry.name for entry in entries)
    if not names:
        return "it is empty"
    listed = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
    if any(name.endswith((".tar.gz", ".tgz", ".tar", ".zip")) for name in names):
        return f"it holds {listed}; unpack the archive and name the folder with its files"
    if any(entry.is_dir() for entry in entries):
        return f"it holds {listed}; subfolders are not searched"
    return f"it holds {listed}"


def _visible(folder: str) -> list[storage.Entry]:
    return [entry for entry in storage.scan(folder) if not entry.name.startswith(".")]
