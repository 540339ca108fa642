"""`course sync` merging corrections into worked notebooks, and `course reset`."""

import json
import shutil

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.workspace import delivery
from helpers.workspace.merging import merge
from tests.conftest import ROOT

LAB = "labs/09_losses.ipynb"


def notebook(**sources):
    cells = [nbformat.v4.new_code_cell(source, id=key) for key, source in sources.items()]
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells)).encode()


def sources(content):
    return [(cell["id"], "".join(cell["source"])) for cell in json.loads(content)["cells"]]


FIRST = notebook(a="typo", b="stub", c="stub", d="obsolete", e="kept")
WORKED = notebook(a="typo", b="answer", own="scratch", c="answer too", d="obsolete")
SECOND = notebook(a="fixed", b="stub", new="exercise", c="better stub", e="kept")
MERGED = sources(notebook(a="fixed", b="answer", own="scratch", new="exercise", c="answer too"))


@pytest.fixture
def updated(tmp_path, learner, monkeypatch):
    """A worked lab, of which the course now has a second version."""
    monkeypatch.setattr(delivery, "material", lambda: tmp_path / "release")
    (tmp_path / "release" / "labs").mkdir(parents=True)
    (tmp_path / "release" / LAB).write_bytes(FIRST)
    delivery.sync(learner)
    (learner / LAB).write_bytes(WORKED)
    (tmp_path / "release" / LAB).write_bytes(SECOND)
    return learner


def backups(folder):
    return [path.read_bytes() for path in sorted(folder.glob("backups/labs/*"))]


def test_corrections_arrive_and_work_stays(updated, course):
    said = course("sync").stdout
    assert sources((updated / LAB).read_bytes()) == MERGED and backups(updated) == [WORKED]
    for line in ("updated: fixed", "added: exercise", "removed: obsolete", "yours stays: answer too"):
        assert line in said
    nbformat.validate(nbformat.read(updated / LAB, 4))
    assert delivery.sync(updated) == delivery.SyncReport()


@pytest.mark.parametrize("writes", range(4))
def test_an_interrupt_before_any_write_loses_nothing(updated, monkeypatch, writes):
    write, allowed = delivery.write_atomically, iter(range(writes))

    def interrupted(path, content):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        write(path, content)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(delivery, "write_atomically", interrupted)
        delivery.sync(updated)
    delivery.sync(updated)
    assert sources((updated / LAB).read_bytes()) == MERGED and set(backups(updated)) == {WORKED}


@pytest.mark.parametrize(
    ("content", "why"), [(b"{", "not a readable"), (notebook(x="mine"), "lost their ids")]
)
def test_what_cannot_be_merged_is_left_alone(updated, course, content, why):
    (updated / LAB).write_bytes(content)
    assert why in course("sync").stdout and (updated / LAB).read_bytes() == content


def test_a_cell_with_a_copied_id_or_none_stays():
    worked = json.loads(WORKED)
    worked["cells"] += [worked["cells"][1] | {"source": "copy"}, {"cell_type": "raw", "source": "no id"}]
    merged = sources(merge(FIRST, json.dumps(worked).encode(), SECOND).content)
    assert {"answer", "copy", "no id"} <= {text for _, text in merged} and len(dict(merged)) == len(merged)


VERSIONS = st.dictionaries(st.sampled_from("abcde"), st.sampled_from("123")).map(
    lambda cells: cells | {"z": ""}
)


@given(VERSIONS, VERSIONS, VERSIONS)
def test_no_edit_is_lost_and_no_correction_withheld(old, mine, new):
    merged = merge(notebook(**old), notebook(**mine), notebook(**new)).content
    result = dict(sources(merged))
    assert all(result[key] == text for key, text in mine.items() if text != old.get(key))
    assert all(result.get(key) == new.get(key) for key in old | new if mine.get(key) == old.get(key))
    assert dict(sources(merge(notebook(**old), merged, notebook(**new)).content)) == result


def test_reset_keeps_every_backup(updated, course):
    for attempt in (b"one", b"two"):
        (updated / LAB).write_bytes(attempt)
        assert "backups" in course("reset", "09").stdout and (updated / LAB).read_bytes() == SECOND
    assert course("reset", "9").exit_code == 0 and backups(updated) == [b"one", b"two"]
    assert "no lab '90'" in course("reset", "90").stderr
    assert "not a workspace" in course("reset", "9", updated / "labs").stderr


def test_the_first_format_of_a_workspace_opens_whole(learner, course):
    """Lab 09 with `softmax` solved and checked, as the first version of `sync` and `check` stored it."""
    shutil.unpack_archive(ROOT / "tests" / "workspace" / "workspace_format_1.zip", learner)
    before = dict(sources((learner / LAB).read_bytes()))
    assert course("sync").exit_code == 0
    current = dict(sources((ROOT / LAB).read_bytes()))
    assert dict(sources((learner / LAB).read_bytes())) == current | {
        "answer-softmax": before["answer-softmax"]
    }
    chapters = json.loads(course("status", "--json").stdout)["chapters"]
    passed = [e["name"] for chapter in chapters for e in chapter["exercises"] if e["status"] == "passed"]
    assert passed == ["softmax"]


@pytest.mark.parametrize(
    "meanwhile", ["nothing", "another edit", "the copy is deleted", "reset", "no ancestor"]
)
def test_an_answer_typed_into_the_checkout_outlives_its_discarding(updated, tmp_path, course, meanwhile):
    checkout = tmp_path / "release" / LAB
    (updated / LAB).write_bytes(notebook(a="typo", b="mine") if meanwhile == "another edit" else FIRST)
    checkout.write_bytes(notebook(a="typo", b="typed in the checkout"))
    delivery.sync(updated)
    checkout.write_bytes(FIRST)
    if meanwhile == "the copy is deleted":
        (updated / LAB).unlink()
    if meanwhile == "no ancestor":
        shutil.rmtree(updated / ".course" / "delivered")
    said = course(*["reset", "09"] if meanwhile == "reset" else ["sync"]).stdout
    assert any(b"typed in the checkout" in path.read_bytes() for path in updated.glob("backups/**/*.ipynb"))
    assert "backups" in said
