"""A protected run sees its files as an unprotected one would, while the old ones stay as they were."""

import os
import random
import shutil
import tarfile
from contextlib import chdir, nullcontext
from pathlib import Path

import pytest

from helpers.diagnostics.files.protection import Protection

FILES = ["a.pt", "b.pt", "out/a.pt", "out/b.pt", "out/deep/a.pt", "bak/a.pt", "new/a.pt"]
FOLDERS = ["out", "out/deep", "bak", "new"]
with_links = pytest.mark.skipif(os.name == "nt", reason="Windows makes links only with a privilege")


def append(path, text):
    with open(path, "a") as file:
        file.write(text)


def as_seen():
    return {
        path.as_posix(): path.is_dir() or (path.read_text(), os.path.getsize(path))
        for path in Path().rglob("*")
    }


def on_disk():
    return {
        path: os.readlink(path)
        if path.is_symlink()
        else path.is_dir() or (path.read_bytes(), path.stat().st_mtime_ns)
        for path in Path().rglob("*")
    }


def both_ways(tmp_path, earlier_run, run):
    results = []
    for name, context in (("plain", nullcontext()), ("work", Protection(tmp_path / "scratch").installed())):
        (tmp_path / name).mkdir()
        with chdir(tmp_path / name):
            earlier_run()
            before = on_disk()
            with context:
                results.append(run())
            is_intact = on_disk().items() >= before.items()
    assert is_intact
    assert results[1] == results[0]


def leave_files():
    for name in FILES[:-1]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"old {name}")


@pytest.mark.parametrize("seed", range(25))
def test_any_sequence_of_changes(tmp_path, seed):
    def run():
        chance, history = random.Random(seed), []
        for step in range(30):
            (file, other), (folder, elsewhere) = chance.sample(FILES, 2), chance.sample(FOLDERS, 2)
            change, *arguments = chance.choice(
                [
                    (Path.write_text, Path(file), "x" * step),
                    (append, file, str(step)),
                    (os.remove, file),
                    (os.replace, file, other),
                    (shutil.copy, file, other),
                    (os.makedirs, folder),
                    (os.makedirs, folder),
                    (os.rmdir, folder),
                    (shutil.rmtree, folder),
                    (os.rename, folder, elsewhere),
                ]
            )
            # The overlay is more lenient: it makes a missing folder, and renames over an empty one anywhere.
            if change is os.rename and (os.path.exists(elsewhere) or not Path(elsewhere).parent.is_dir()):
                continue
            if change in (Path.write_text, append, os.replace, shutil.copy) and not all(
                Path(name).parent.is_dir() for name in (file, other)
            ):
                continue
            try:
                change(*arguments)
            except OSError as error:
                history.append(type(error))
            history.append((change.__name__, arguments, as_seen()))
        return history

    both_ways(tmp_path, leave_files, run)


def keep_the_last_two(run):
    os.makedirs("ck", exist_ok=True)
    for epoch in range(4):
        Path(f"ck/{epoch}.pt").write_text(f"{run} {epoch}")
        os.utime(f"ck/{epoch}.pt", (100 * run + epoch,) * 2)
        for stale in sorted(Path("ck").glob("*.pt"), key=os.path.getmtime)[:-2]:
            stale.unlink()
    return as_seen()


def archive_a_log(run):
    Path("log.txt").write_text("line " * (5 - run))
    with tarfile.open("all.tar", "w") as archive:
        archive.add("log.txt")
    with tarfile.open("all.tar") as archive:
        return archive.extractfile("log.txt").read()


def link_to_the_latest(run):
    Path(f"{run}.pt").write_text(str(run))
    if os.path.lexists("latest.pt"):
        os.remove("latest.pt")
    os.symlink(f"{run}.pt", "latest.pt")
    return Path("latest.pt").read_text(), os.readlink("latest.pt"), os.path.islink("latest.pt")


def hard_link_to_the_best(run):
    Path(f"{run}.pt").write_text(str(run))
    Path("best.pt").unlink(missing_ok=True)
    os.link(f"{run}.pt", "best.pt")
    return Path("best.pt").read_text()


def write_through_a_replaced_link(run):
    os.mkdir(f"run{run}")
    os.symlink(f"run{run}", "link")
    os.replace("link", "latest")
    for name in ("latest/a.pt", "latest/b.pt"):
        Path(name).write_text(str(run))
    if run == 2:
        os.remove("latest/a.pt")
    return sorted(os.listdir("run1")), sorted(os.listdir("latest")), Path(f"run{run}/b.pt").read_text()


def copy_a_folder_with_a_link(run):
    os.makedirs("code", exist_ok=True)
    if run == 1:
        os.symlink("elsewhere", "code/link")
    shutil.copytree("code", f"copy{run}", symlinks=True)
    return os.readlink(f"copy{run}/link")


@pytest.mark.parametrize(
    "habit",
    [
        keep_the_last_two,
        archive_a_log,
        hard_link_to_the_best,
        *(
            pytest.param(habit, marks=with_links)
            for habit in (link_to_the_latest, write_through_a_replaced_link, copy_a_folder_with_a_link)
        ),
    ],
)
def test_the_second_run_of_a_script(tmp_path, habit):
    both_ways(tmp_path, lambda: habit(1), lambda: habit(2))
