"""Each rule holds on the practice device, and on CUDA where there is one."""

import mmap
import re
import warnings
from pathlib import Path

import pytest
import torch
import torchgen

from helpers.device import count_syncs, practice_device, stop_practice_device
from helpers.device.rules import FLOAT_KERNELS
from tests.device.rules_table import REFUSED, STAYS_ON_DEVICE, STAYS_ON_HOST, SYNCS, operands


@pytest.fixture(params=["practice", *["cuda"] * torch.cuda.is_available()])
def device(request):
    yield practice_device() if request.param == "practice" else torch.device("cuda:0")
    stop_practice_device()


@pytest.mark.parametrize("name", REFUSED)
def test_what_cuda_refuses_is_refused_in_its_words(device, name):
    action, words = REFUSED[name]
    with pytest.raises(
        TypeError if "numpy" in words else RuntimeError, match=re.escape(words.format(device))
    ):
        action(*operands(device))


@pytest.mark.parametrize("name", STAYS_ON_DEVICE)
def test_a_result_is_on_the_device(device, name):
    result = STAYS_ON_DEVICE[name](*operands(device))
    assert result.device == device
    with pytest.raises(TypeError, match="can't convert"):
        result.detach().numpy()


@pytest.mark.parametrize("name", STAYS_ON_HOST)
def test_a_result_is_on_the_host(device, name):
    assert STAYS_ON_HOST[name](*operands(device)).device == torch.device("cpu")


@pytest.mark.parametrize("name", SYNCS)
def test_host_syncs_are_counted(device, name):
    (action, expected), given = SYNCS[name], operands(device)
    if device.type == "practice":
        with count_syncs() as syncs:
            action(*given)
    else:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            action(*given)
            torch.cuda.set_sync_debug_mode("default")
        syncs = [warning for warning in caught if "called a synchronizing" in str(warning.message)]
    assert len(syncs) == expected


@pytest.mark.parametrize(
    ("library", "words"),
    [
        ("torch_cpu", "Expected all tensors to be on the same device, but found at least two devices, "),
        ("torch_cpu", "Expected all tensors to be on the same device, but got "),
        ("torch_cpu", ", different from other tensors on "),
        ("torch_cpu", "(when checking argument in method "),
        ("torch_cpu", " or on the same device as the indexed tensor ("),
        ("torch_cpu", "expected self and mask to be on the same device, but got mask on "),
        ("torch_cpu", "should be the same or input should be a MKLDNN tensor and weight is a dense tensor"),
        ("torch_cpu", "No backend type associated with device type "),
        ("torch_cpu", "' device type for generator but found '"),
        ("torch_python", " device type tensor to numpy. Use Tensor.cpu() to "),
    ],
)
def test_the_words_are_in_pytorchs_own_libraries(library, words):
    path = max(Path(torch.__file__).parent.glob(f"lib/*{library}.*"), key=lambda path: path.stat().st_size)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        assert data.find(words.encode()) >= 0


@pytest.mark.parametrize("operator", sorted(FLOAT_KERNELS.keys() - {"linear"}))
def test_pytorchs_own_tests_give_cuda_no_integer_matrix_product(operator):
    table = Path(torch.__file__).parent / "testing" / "_internal" / "common_methods_invocations.py"
    entry = re.search(
        rf"OpInfo\(\s*['\"]{operator}['\"],.*?dtypesIfCUDA=(\w+)", table.read_text("utf-8"), re.S
    )
    assert entry[1].startswith("floating_")


@pytest.mark.parametrize(
    ("operator", "is_checked_by_its_wrapper"),
    [
        *((name, True) for name in ("mm", "addmm", "cat", "gather", "index_select", "nll_loss_forward")),
        *((name, False) for name in ("add.Tensor", "where.self", "copy_", "index.Tensor", "fill_.Tensor")),
    ],
)
def test_the_wording_follows_native_functions_yaml(operator, is_checked_by_its_wrapper):
    table = Path(torchgen.__file__).parent / "packaged" / "ATen" / "native" / "native_functions.yaml"
    entries = table.read_text(encoding="utf-8").split("\n- func: ")
    name = "index.Tensor_out" if operator == "index.Tensor" else operator
    (entry,) = (entry for entry in entries if entry.startswith(f"{name}("))
    assert ("device_check: NoCheck" not in entry) == is_checked_by_its_wrapper
