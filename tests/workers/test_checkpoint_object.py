"""`Checkpoint` on a local disk."""

import pickle
from pathlib import Path

import pytest

from tunery import tune


def test_a_relative_path_stays_valid_after_a_move(tmp_path, monkeypatch):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "weights").write_text("1")
    monkeypatch.chdir(tmp_path)
    checkpoint = tune.Checkpoint.from_directory("state")
    monkeypatch.chdir("/")
    assert pickle.loads(pickle.dumps(checkpoint)) == checkpoint
    assert checkpoint.to_directory(checkpoint.path) == str(tmp_path / "state")
    assert (
        Path(checkpoint.to_directory(tmp_path / "copy"), "weights").read_text() == "1"
    )


def test_what_is_no_directory_is_named(tmp_path):
    (tmp_path / "model.pt").touch()
    with pytest.raises(NotADirectoryError, match="pass a directory that holds it"):
        tune.Checkpoint(tmp_path / "model.pt").to_directory(tmp_path / "copy")
    with pytest.raises(FileNotFoundError, match="gone does not exist"):
        tune.Checkpoint(tmp_path / "gone").to_directory(tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


def test_metadata_that_json_cannot_hold_changes_nothing(tmp_path):
    checkpoint = tune.Checkpoint(tmp_path)
    checkpoint.set_metadata({"epoch": 1})
    with pytest.raises(TypeError):
        checkpoint.update_metadata({"model": object()})
    assert checkpoint.get_metadata() == {"epoch": 1}
