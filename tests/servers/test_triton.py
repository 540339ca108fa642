import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import capabilities
from helpers.servers import choose_server, triton
from helpers.tools import MissingToolError


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache on a machine that could run Triton, with no setting in force."""
    for name in ("COURSE_STRICT", "COURSE_SERVER", "COURSE_DATA"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(triton, "cache_root", lambda: tmp_path)
    monkeypatch.setattr(triton, "require_platform", lambda: None)
    monkeypatch.setattr("helpers.servers.choice.require_tools", lambda *_: None)
    return tmp_path


@pytest.fixture
def installs(cache, monkeypatch):
    calls = []

    def install(packages):
        calls.append(packages)
        packages.mkdir()
        time.sleep(0.1)
        (packages / "whole").touch()

    monkeypatch.setattr(triton, "_install", install)
    monkeypatch.setattr(triton, "_try_out", lambda *_: None)
    return calls


def test_several_first_uses_at_once_install_once(installs):
    def use(_):
        triton.set_up()
        return (triton.home() / "whole").exists()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(use, range(4)))
    assert len(installs) == 1 and choose_server() == "triton"


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_set_up_that_fails_its_trial_is_never_used(installs, monkeypatch, error):
    def fail(*_):
        raise error

    (triton.home().parent / "draft-of-a-killed-kernel").mkdir(parents=True)
    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(triton, "_try_out", fail)
        triton.set_up()
    assert [path for path in triton.home().parent.iterdir() if path.is_dir()] == []
    triton.set_up()
    assert len(installs) == 2 and triton.home().exists()


@pytest.mark.slow
def test_with_no_index_the_lesson_falls_back_and_pip_is_not_heard(cache, monkeypatch, capfd):
    for name, value in {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": cache, "PIP_CONFIG_FILE": os.devnull}.items():
        monkeypatch.setenv(name, str(value))
    assert choose_server() == "litserve" and not triton.home().exists()
    out, err = capfd.readouterr()
    assert len(out.splitlines()) == 1 and "LitServe, because" in out and "pip could not" in out and not err
    assert "nvidia-pytriton" in (triton.home().parent / "set-up.log").read_text()


@pytest.mark.parametrize("system", ["Darwin", "Windows"])
@pytest.mark.parametrize("setting", [("COURSE_STRICT", "1"), ("COURSE_SERVER", "triton")])
def test_elsewhere_the_fallback_is_announced_or_refused(monkeypatch, capsys, system, setting):
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("helpers.servers.choice.require_tools", lambda *_: None)
    for name in ("COURSE_STRICT", "COURSE_SERVER"):
        monkeypatch.delenv(name, raising=False)
    assert choose_server() == "litserve" and "built for Linux" in capsys.readouterr().out
    monkeypatch.setenv(*setting)
    with pytest.raises(MissingToolError, match="built for Linux"):
        choose_server()


@pytest.mark.parametrize("setting", [("COURSE_SERVER", "litserve"), ("COURSE_DATA", "sample")])
def test_a_setting_can_rule_the_download_out(installs, monkeypatch, capsys, setting):
    monkeypatch.setenv(*setting)
    assert choose_server() == "litserve" and setting[0] in capsys.readouterr().out and installs == []


def test_an_unknown_server_is_refused(monkeypatch):
    monkeypatch.setenv("COURSE_SERVER", "torchserve")
    with pytest.raises(ValueError, match="torchserve"):
        choose_server()


def test_doctor_installs_nothing(cache, installs, monkeypatch):
    monkeypatch.setattr(capabilities, "TRIALS", [t for t in capabilities.TRIALS if "Server" in t[0]])
    (before,) = capabilities.survey()
    assert not before.works and "Chapter 31" in before.fix and list(cache.iterdir()) == []
    triton.set_up()
    assert next(capabilities.survey()).works
