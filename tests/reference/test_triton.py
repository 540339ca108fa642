import pytest
import torch
import torch.nn.functional as F

triton = pytest.importorskip("triton")

from helpers.kernels import compile_for_gpu, interpreted  # noqa: E402
from helpers.reference import triton as reference  # noqa: E402

H100_SHARED_BYTES = 227 * 1024
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def mlp(x, up, bias, down):
    return (x @ up + bias).relu() @ down


def attention(q, k, v, causal):
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal)


def calls(device, dtype):
    """Each kernel, PyTorch's version of it, and arguments with awkward sizes and strides."""
    torch.manual_seed(0)

    def draw(*shape):
        return (torch.randn(shape) / 2).to(device, dtype)

    qkv = draw(3, 70, 2, 32).transpose(1, 2)
    return {
        "add": (reference.vector_add, torch.add, [draw(2500), draw(2500, 3)[:, 1]]),
        "empty add": (reference.vector_add, torch.add, [draw(0), draw(0)]),
        "softmax": (reference.row_softmax, lambda x: x.softmax(1), [100 * draw(77, 5).float().T]),
        "one column": (reference.row_softmax, lambda x: x.softmax(1), [draw(3, 1).float()]),
        "matmul": (reference.tiled_matmul, torch.matmul, [draw(70, 90), draw(131, 90).T]),
        "mlp": (reference.fused_mlp, mlp, [draw(35, 24), draw(24, 70) / 2, draw(70), draw(70, 24) / 2]),
        "attention": (reference.flash_attention, attention, [qkv[0, :, :9], *qkv[1:], False]),
        "causal": (reference.flash_attention, attention, [*qkv, True]),
    }


def agrees(ours, theirs, arguments, tolerance):
    exact = theirs(*(x.double() if torch.is_tensor(x) else x for x in arguments))
    torch.testing.assert_close(ours(*arguments), exact.to(arguments[0].dtype), atol=tolerance, rtol=tolerance)


NAMES = list(calls("cpu", torch.float32))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float16, 4e-3)])
@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_agrees_with_pytorch_in_the_interpreter(name, dtype, tolerance):
    with interpreted():
        agrees(*calls("cpu", dtype)[name], tolerance)


@needs_gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_agrees_with_pytorch_on_a_gpu(name, dtype):
    agrees(*calls("cuda", dtype)[name], 2e-2)  # float32 products run in TF32.


@pytest.mark.slow
def test_every_kernel_compiles_for_an_h100():
    with interpreted() as launches:
        for ours, _, arguments in calls("cpu", torch.float16).values():
            ours(*arguments)
    kernels = {name for name in vars(reference) if name.endswith("_kernel")}
    assert {launch.kernel.fn.__name__ for launch in launches} == kernels
    for launch, compiled in zip(launches, compile_for_gpu(launches), strict=True):
        assert ".target sm_90" in compiled.stages["ptx"] and compiled.stages["cubin"]
        assert compiled.shared_bytes <= H100_SHARED_BYTES
        assert ("mma" in compiled.stages["ptx"].replace("pragma", "")) == (len(launch.largest_block) == 2)


def test_the_benchmark_runs_at_tiny_sizes(capsys):
    from benchmarks.triton_kernels import Sizes, ratios

    def launches_as_time(run):
        with interpreted() as launches:
            run()
        return 1 + len(launches)

    with interpreted():
        found = ratios(Sizes(side=8, heads=2, width=16), "cpu", launches_as_time)
    assert found == dict.fromkeys(["softmax", "matmul", "tuned_matmul", "attention", "causal_attention"], 0.5)
    assert capsys.readouterr().out.count("TFLOP/s") == 4


def test_without_a_gpu_the_benchmark_says_so(monkeypatch, capsys):
    from benchmarks.triton_kernels import main

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    main()
    assert capsys.readouterr().out.startswith("This benchmark needs a GPU")
