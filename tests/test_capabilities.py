import torch

from helpers import capabilities
from helpers.device import choice


def test_doctor_names_what_is_missing_and_the_fix(course, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr(
        capabilities, "TRIALS", [t for t in capabilities.TRIALS if t[0] in ("PyTorch", "C++ compiler")]
    )
    result = course("doctor")
    assert (
        result.exit_code == 0
        and "no-such-compiler was not found" in result.stdout
        and "Xcode" in result.stdout
    )


def test_a_gpu_that_cannot_run_a_kernel_is_reported_and_not_used(monkeypatch):
    def no_kernel(device):
        raise torch.AcceleratorError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.delenv("COURSE_DEVICE", raising=False)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda", 7))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "GeForce GTX 1080")
    monkeypatch.setattr(choice, "_weights_after_a_step", no_kernel)
    monkeypatch.setattr(capabilities, "TRIALS", [t for t in capabilities.TRIALS if t[0] == "GPU"])
    (found,) = capabilities.survey()
    assert not found.works and "GTX 1080 is there, but" in found.detail
    assert choice.choose_device() == torch.device("cpu")
