"""No file that existed before the run is changed."""

import io
import os
import shutil
import sqlite3
import tarfile
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import load_file, save_file

from helpers.diagnostics.files.protection import Protection

OLD = "runs/best model é.pt"
WEIGHTS = {"w": torch.ones(3)}


def symlink(target, name):
    if os.name == "nt":
        pytest.skip("Windows makes links only with a privilege")
    os.symlink(target, name)


def write(path, mode):
    with open(path, mode) as file:
        file.write("new")


def through_a_temporary_file(path):
    with tempfile.NamedTemporaryFile(dir="runs", delete=False) as file:
        file.write(b"new")
    os.replace(file.name, path)


def through_a_link(path):
    symlink(Path(path).resolve(), "link")
    write("link", "w")


def start_afresh(path):
    shutil.rmtree("runs")
    os.makedirs("runs")
    write(path, "x")


def move_aside(path):
    os.rename("runs", "earlier")
    os.mkdir("runs")
    write(path, "w")


def through_a_hard_link(path):
    os.link(path, "link")
    write("link", "w")


def through_a_link_and_back(_):
    os.makedirs("new/folder")
    os.mkdir("runs/new")
    symlink(Path("runs/new").resolve(), "new/folder/link")
    write("new/folder/link/../last.pt", "w")
    os.rmdir("runs/new")


def as_a_link_to_the_latest(path):
    os.remove(path)
    symlink("last.pt", path)


def with_a_link_in_its_place(path):
    symlink(Path("runs/last.pt").resolve(), "link")
    os.replace("link", path)
    write(path, "w")


def copy_with_time_and_mode(path):
    write("new.pt", "w")
    os.chmod("new.pt", 0o600)
    shutil.copy2("new.pt", path)


def profile(path):
    with torch.profiler.profile() as profiler:
        torch.ones(1)
    profiler.export_chrome_trace(path)


def database(_):
    with closing(sqlite3.connect("runs/empty.db")) as connection:
        connection.execute("create table runs (loss)")


WAYS = {
    "open": lambda path: write(path, "w"),
    "append": lambda path: write(path, "a"),
    "update": lambda path: write(path, "r+"),
    "pathlib": lambda path: Path(path).write_bytes(b"new"),
    "descriptor": lambda path: os.close(os.open(path, os.O_WRONLY | os.O_TRUNC)),
    "truncate": lambda path: os.truncate(path, 1),
    "torch.save": lambda path: torch.save(WEIGHTS, path),
    "torch.save, with an ASCII name": lambda _: torch.save(WEIGHTS, Path("runs/last.pt")),
    "torch.save, legacy": lambda path: torch.save(WEIGHTS, path, _use_new_zipfile_serialization=False),
    "TorchScript": lambda _: torch.jit.trace(torch.nn.Linear(1, 1), torch.ones(1)).save("runs/last.pt"),
    "export": lambda _: torch.export.save(
        torch.export.export(torch.nn.Tanh(), (torch.ones(1),)), "runs/model.pt2"
    ),
    "safetensors": lambda path: save_file(WEIGHTS, path),
    "profiler": lambda _: profile("runs/last.pt"),
    "torchvision": lambda path: torchvision.io.write_file(path, torch.ones(1, dtype=torch.uint8)),
    "numpy": lambda path: np.ones(3).tofile(path),
    "memmap": lambda path: np.memmap(path, mode="r+").fill(0),
    "tar": lambda path: tarfile.open(path, "w").close(),
    "zip": lambda path: zipfile.ZipFile(path, "w").close(),
    "copy": lambda path: shutil.copy("runs/last.pt", path),
    "copy2": copy_with_time_and_mode,
    "touch": lambda path: Path(path).touch(),
    "move": lambda path: shutil.move("runs/last.pt", path),
    "rename": lambda path: Path(path).rename("other.pt"),
    "remove": lambda path: Path(path).unlink(),
    **{
        way.__name__: way
        for way in (
            through_a_temporary_file,
            through_a_link,
            through_a_hard_link,
            through_a_link_and_back,
            as_a_link_to_the_latest,
            with_a_link_in_its_place,
            start_afresh,
            move_aside,
            database,
        )
    },
}


@pytest.fixture
def protection(tmp_path, monkeypatch):
    (tmp_path / "work" / "runs").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")
    for name, content in (
        (OLD, "good"),
        ("runs/last.pt", "last"),
        ("runs/model.pt2", "model"),
        ("runs/empty.db", ""),
    ):
        Path(name).write_text(content)
        os.utime(name, (1e9, 1e9))
    return Protection(tmp_path / "scratch")


def contents():
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_mode)
        for path in Path("runs").iterdir()
    }


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:The image decoding")
@pytest.mark.parametrize("way", WAYS)
def test_an_old_file_stays_as_it_was_and_is_listed(protection, way):
    before = contents()
    with protection.installed():
        WAYS[way](OLD)
    assert contents() == before
    assert protection.overlay.protected
    assert all(path.is_relative_to(Path.cwd().resolve()) for path in protection.overlay.protected)


def test_the_run_reads_back_what_it_wrote(protection):
    with protection.installed():
        write(OLD, "a")
        assert Path(OLD).read_text() == "goodnew"
        torch.save(WEIGHTS, "runs/last.pt")
        assert torch.load("runs/last.pt", mmap=True)["w"].tolist() == [1, 1, 1]
        save_file(WEIGHTS, OLD)
        assert load_file(OLD)["w"].tolist() == [1, 1, 1]
    assert Path(OLD).read_text() == "good"


def test_new_files_are_the_runs_own(protection):
    with protection.installed(), tempfile.TemporaryDirectory() as folder:
        for path in ("runs/new.pt", "runs/new.pt", "runs/gone.pt", f"{folder}/a.pt"):
            torch.save(WEIGHTS, path)
        os.remove("runs/gone.pt")
        write(os.devnull, "w")
    assert torch.load("runs/new.pt").keys() == {"w"}
    assert not Path("runs/gone.pt").exists() and not Path(folder).exists()
    assert protection.overlay.protected == [] and not protection.overlay.scratch.exists()


def test_a_write_that_goes_round_the_wrappers_is_refused(protection):
    with protection.installed(), pytest.raises(PermissionError, match="being diagnosed"):
        io.FileIO(OLD, "w")
    assert Path(OLD).read_text() == "good"
    write(OLD, "w")
    assert Path(OLD).read_text() == "new"
