import io
import os
import re
import tempfile
from pathlib import Path

import torch

from tests.answers import right, wrong
from tests.answers.variants import edited


# ---- save_rotating
def number(path):
    return int(re.search(r"\d+", path.name)[0])


def prune(folder, keep, pattern=r"step_\d+\.pt", key=number, match=re.fullmatch):
    found = sorted((p for p in folder.iterdir() if match(pattern, p.name)), key=key)
    for old in found[: max(0, len(found) - keep)]:
        old.unlink()


def write(state, folder, step, name="draft.tmp", clean=True, parents=True):
    folder.mkdir(parents=parents, exist_ok=True)
    draft = folder / name
    try:
        torch.save(state, draft)
        draft.replace(folder / f"step_{step}.pt")
    finally:
        if clean:
            draft.unlink(missing_ok=True)


@right("save_rotating")
def rotate_first(state, folder, step, keep):
    write(state, folder, step)
    prune(folder, keep)


@right("save_rotating")
def rotate_mkstemp_fsync(state, folder, step, keep):
    os.makedirs(folder, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=folder)
    try:
        with os.fdopen(handle, "wb") as file:
            torch.save(state, file)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        os.remove(name)
        raise
    os.replace(name, os.path.join(folder, f"step_{step}.pt"))
    prune(folder, keep)


@right("save_rotating")
def rotate_draft_directory(state, folder, step, keep):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as drafts:
        torch.save(state, Path(drafts) / "draft")
        os.rename(Path(drafts) / "draft", folder / f"step_{step}.pt")
    prune(folder, keep)


@wrong("save_rotating", "not_by_number")
def rotate_alphabetical(state, folder, step, keep):
    """Sorts by name."""
    write(state, folder, step)
    prune(folder, keep, key=str)


@wrong("save_rotating", "not_by_number")
def rotate_by_time(state, folder, step, keep):
    """Sorts by modification time."""
    write(state, folder, step)
    prune(folder, keep, key=os.path.getmtime)


@wrong("save_rotating", "deletes_other_files")
def rotate_loose_glob(state, folder, step, keep):
    """step_*.pt also matches step_3_ema.pt."""
    write(state, folder, step)
    prune(folder, keep, pattern=r"step_\d.*\.pt")


@wrong("save_rotating", "deletes_other_files")
def rotate_unanchored(state, folder, step, keep):
    """re.match also takes step_3.pt.bak."""
    write(state, folder, step)
    prune(folder, keep, match=re.match)


@wrong("save_rotating", "leaves_draft_on_error")
def rotate_leaves_draft(state, folder, step, keep):
    """The draft stays after an error."""
    write(state, folder, step, clean=False)
    prune(folder, keep)


@wrong("save_rotating", "no_folder")
def rotate_no_parents(state, folder, step, keep):
    """mkdir without parents."""
    write(state, folder, step, parents=False)
    prune(folder, keep)


@wrong("save_rotating", "deletes_first")
def rotate_prunes_first(state, folder, step, keep):
    """Deletes before it saves."""
    folder.mkdir(parents=True, exist_ok=True)
    prune(folder, keep - 1)
    write(state, folder, step)


@wrong("save_rotating", "deletes_first")
def rotate_unlink_then_rename(state, folder, step, keep):
    """Removes the target before the rename."""
    folder.mkdir(parents=True, exist_ok=True)
    draft, target = folder / "draft.tmp", folder / f"step_{step}.pt"
    try:
        torch.save(state, draft)
        target.unlink(missing_ok=True)
        draft.rename(target)
    finally:
        draft.unlink(missing_ok=True)
    prune(folder, keep)


@wrong("save_rotating", "writes_in_place")
def rotate_bytes_direct(state, folder, step, keep):
    """Serialises in memory, and then writes straight to the final name."""
    folder.mkdir(parents=True, exist_ok=True)
    file = io.BytesIO()
    torch.save(state, file)
    (folder / f"step_{step}.pt").write_bytes(file.getvalue())
    prune(folder, keep)


@wrong("save_rotating", "hides_error")
def rotate_swallows(state, folder, step, keep):
    """Swallows the error."""
    try:
        rotate_first(state, folder, step, keep)
    except Exception:
        pass


@wrong("save_rotating", "deletes_first")
def save_prunes_before_the_rename(state, folder, step, keep):
    folder.mkdir(parents=True, exist_ok=True)
    draft, target = folder / "draft", folder / f"step_{step}.pt"
    try:
        torch.save(state, draft)
        older = [p for p in folder.iterdir() if re.fullmatch(r"step_\d+\.pt", p.name) and p != target]
        for path in sorted(older, key=lambda p: -int(p.stem[5:]))[keep - 1 :]:
            path.unlink()
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def original(state, folder, step, keep):
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"step_{step}.draft"
    try:
        torch.save(state, draft)
        draft.replace(folder / f"step_{step}.pt")
    finally:
        draft.unlink(missing_ok=True)
    saved = [path for path in folder.iterdir() if re.fullmatch("step_\\d+\\.pt", path.name)]
    for old in sorted(saved, key=lambda path: int(path.stem.removeprefix("step_")))[:-keep]:
        old.unlink()


edited(
    "save_rotating",
    "leaves_draft_on_error",
    original,
    ("finally:", "except OSError:"),
    ("draft.unlink(missing_ok=True)", "draft.unlink(missing_ok=True)\n        raise"),
)


@wrong("save_rotating", "loses_checkpoint")
def prunes_after_an_error(state, folder, step, keep):
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"step_{step}.draft"
    try:
        torch.save(state, draft)
        draft.replace(folder / f"step_{step}.pt")
    finally:
        draft.unlink(missing_ok=True)
        saved = [path for path in folder.iterdir() if re.fullmatch("step_\\d+\\.pt", path.name)]
        for old in sorted(saved, key=lambda path: int(path.stem.removeprefix("step_")))[:-keep]:
            old.unlink()


edited(
    "save_rotating",
    "wrong_files_kept",
    original,
    (
        'draft = folder / f"step_{step}.draft"',
        'draft = folder / f"step_{step}.draft"\n    is_new = not (folder / f"step_{step}.pt").exists()',
    ),
    (
        'sorted(saved, key=lambda path: int(path.stem.removeprefix("step_")))[:-keep]',
        'sorted(saved, key=lambda path: int(path.stem.removeprefix("step_")))[: -keep if is_new else 0]',
    ),
)
edited("save_rotating", "trips_on_other_files", original, ('"step_\\\\d+\\\\.pt"', '"step_\\\\d+.pt"'))
