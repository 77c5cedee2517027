import pytest

from tests.serialization.pipelines import write_files


@pytest.fixture(scope="session")
def saved_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    write_files(folder)
    return folder


@pytest.fixture(autouse=True)
def among_the_files(saved_files, monkeypatch):
    monkeypatch.chdir(saved_files)
