import subprocess
import sys

import pytest

from installer import torch_build


@pytest.mark.parametrize("system", ["linux", "win32"])
@pytest.mark.parametrize(
    ("listing", "name", "words"),
    [
        (None, "cpu", "No NVIDIA GPU"),
        (
            "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.",
            "cpu",
            "No NVIDIA GPU",
        ),
        ("3.7, 470.256.02", "cpu", "too old"),
        ("6.1, 580.95.05", "cu126", "CUDA 12.6"),
        ("7.0, 535.104.05", "cu126", "CUDA 12.6"),
        ("7.5, 581.29\r\n", "cu130", "CUDA 13.0"),
        ("8.9, 560.94", "cu126", "suits your GPU."),
        ("12.0, 572.16", "cu130", "from 572 to 580"),
        ("6.1, 590.10\n8.6, 590.10\n", "cu130", "CUDA 13.0"),
    ],
)
def test_the_build_suits_the_card_and_its_driver(monkeypatch, system, listing, name, words):
    def nvidia_smi(command, **_):
        if listing is None:
            raise FileNotFoundError(command[0])
        return subprocess.CompletedProcess(command, 0, listing.encode())

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "run", nvidia_smi)
        patch.setattr(sys, "platform", system)
        build = torch_build.choose_build()
    assert build.name == name and words in build.reason


def test_a_mac_takes_pypis_build_and_asks_no_index(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.delattr(torch_build.urllib.request, "urlopen")
        build = torch_build.or_pypis(torch_build.choose_build())
        assert (build.name, build.has_cuda) == ("", False)
