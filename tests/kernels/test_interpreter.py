"""The guarded interpreter, the compiler's process, and chapter 28 in each state that Triton can be in."""

import ast
import json
import os

import nbformat
import pytest
import torch

triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton.runtime.jit import JITFunction  # noqa: E402

from helpers import check  # noqa: E402
from helpers.authoring.starters import starter_source  # noqa: E402
from helpers.kernels import CompilerError, OutOfBoundsError, compile_for_gpu, interpreted  # noqa: E402
from helpers.reference import triton as reference  # noqa: E402
from tests.conftest import ROOT, run_python  # noqa: E402


@triton.jit
def touch(x, shift, HOW: tl.constexpr):
    pointers = x + shift + tl.arange(0, 4)
    if HOW == "load":
        tl.load(pointers)
    elif HOW == "store":
        tl.store(pointers, 1)
    elif HOW == "add":
        tl.atomic_add(pointers, 1)
    else:
        tl.atomic_cas(pointers, tl.zeros((4,), tl.int32), tl.full((4,), 1, tl.int32))


@pytest.mark.parametrize("how", ["load", "store", "add", "swap"])
def test_a_stray_access_touches_nothing_even_within_the_storage(how):
    room = torch.zeros(12, dtype=torch.int32)
    with interpreted():
        for shift in (-1, 1, 2**31 - 9, 2**50):
            with pytest.raises(OutOfBoundsError):
                touch[(1,)](room[4:8], shift, how)
        assert not room.any()
        touch[(1,)](room[4:8], 0, how)
    assert room.tolist() == [0] * 4 + [int(how != "load")] * 4 + [0] * 4


@triton.jit
def summed(x, out, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(out, tl.load(x + lanes, mask=lanes < 3).sum(0))


def test_a_masked_lane_without_other_is_undefined():
    out = torch.zeros(2)
    with interpreted():
        summed[(1,)](torch.ones(3), out, 4)
    with interpreted(undefined=10.0):
        summed[(1,)](torch.ones(3), out[1:], 4)
    assert out[0].isnan() and out[1] == 13


def test_nothing_stays_switched_on_even_after_an_error():
    def state():
        owners = (tl, tl.core, tl.math, tl.tensor, tl.dtype, JITFunction, triton.runtime.Autotuner)
        return [{name: id(value) for name, value in vars(owner).items()} for owner in owners], set(globals())

    before = state(), os.environ.get("TRITON_INTERPRET")
    with pytest.raises(OutOfBoundsError), interpreted():
        summed[(1,)](torch.ones(2), torch.zeros(1), 4)
    assert (state(), os.environ.get("TRITON_INTERPRET")) == before


@pytest.mark.parametrize(
    ("grid", "options", "complaint"),
    [(4, {}, "A grid is a tuple"), ((1.5,), {}, "A grid is a tuple"), ((1,), {"warps": 2}, "does not fit")],
)
def test_a_bad_launch_is_explained(grid, options, complaint):
    with interpreted(), pytest.raises(TypeError, match=complaint):
        summed[grid](torch.ones(3), torch.zeros(1), 4, **options)


def test_a_tensor_on_another_device_is_refused():
    with interpreted(), pytest.raises(ValueError, match="`out` is on meta"):
        summed[(1,)](torch.ones(3), torch.zeros(1, device="meta"), 4)


def test_a_tuner_runs_its_first_configuration_and_learns_nothing():
    tuner = triton.autotune([triton.Config({"BLOCK": 8}), triton.Config({"BLOCK": 4})], key=[])(summed)
    with interpreted() as launches:
        tuner[lambda meta: (meta["BLOCK"] // 4,)](torch.ones(3), torch.zeros(1))
    assert ([launch.grid for launch in launches], tuner.cache) == ([(2,)], {})


def plain_python(a, b):
    return a + b


@triton.jit
def calls_python(x, y, out, n, x_stride, y_stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, plain_python(tl.load(x + i * x_stride, i < n), tl.load(y + i * y_stride, i < n)), i < n)


def adding_with(kernel):
    def launch(x, y, block=1024):
        out = x.new_empty(len(x))
        kernel[(triton.cdiv(len(x), block),)](x, y, out, len(x), x.stride(0), y.stride(0), block)
        return out

    return launch


@triton.jit
def stops_early(x, y, out, n, x_stride, y_stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    for _ in range(n):
        tl.store(out + i, tl.load(x + i * x_stride, i < n) + tl.load(y + i * y_stride, i < n), i < n)
        return


@pytest.mark.slow
def test_a_pass_carries_the_compilers_objection():
    result = check(adding_with(stops_early), "vector_add")
    assert result.passed and "would reject" in result.feedback and "`return`" in result.feedback


@triton.jit
def changes_dtype(x, n):
    total = tl.zeros((4,), tl.float16)
    for _ in range(n):
        total += tl.load(x + tl.arange(0, 4))
    tl.store(x + tl.arange(0, 4), total)


@pytest.mark.slow
def test_the_compiler_rejects_what_the_interpreter_ran():
    with interpreted() as launches:
        changes_dtype[(1,)](torch.ones(4), 2)
    with pytest.raises(CompilerError, match="total"):
        compile_for_gpu(launches, front_end_only=True)


def test_a_compiler_that_cannot_be_asked_costs_no_pass(monkeypatch):
    monkeypatch.setattr("sys.executable", str(ROOT / "no such python"))
    result = check(adding_with(calls_python), "vector_add")
    assert result.passed and "could not be asked" in result.feedback


def test_the_references_kernel_may_not_be_borrowed():
    assert check(adding_with(reference.add_kernel), "vector_add").mistake == "calls_reference"


def test_a_starter_gives_away_neither_the_kernel_nor_the_launcher():
    kernel, launcher = ast.parse(starter_source("flash_attention")).body
    assert ast.unparse(kernel.decorator_list[0]) == "triton.jit"
    for function in (kernel, launcher):
        assert [ast.unparse(step) for step in function.body[1:]] == ["raise NotImplementedError"]


VERDICTS = """
import json, linecache, sys
{prelude}
verdicts = []
for number, cell in enumerate(json.loads(sys.argv[1])):
    linecache.cache[f"<{{number}}>"] = (0, None, cell.splitlines(keepends=True), f"<{{number}}>")
    exec(compile(cell, f"<{{number}}>", "exec"))
print(json.dumps([[result.status, result.mistake, result.feedback] for result in verdicts]))
"""


def verdicts(prelude, wanted, **env):
    cells = {cell.id: cell.source for cell in nbformat.read(ROOT / "solutions" / "28_triton.ipynb", 4).cells}
    steps = [cells["setup"]]
    for name, old, new in wanted:
        steps += [cells[f"answer-{name}"].replace(old, new), f"verdicts.append(check({name}))"]
    env |= {"COURSE_PROGRESS": "off", "COURSE_STRICT": ""}
    run = run_python("-c", VERDICTS.format(prelude=prelude), json.dumps(steps), env=env, cwd=ROOT)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout.splitlines()[-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "prelude",
    [
        "import os; os.environ['TRITON_INTERPRET'] = '1'",
        "import os, triton.language; os.environ['TRITON_INTERPRET'] = '1'",
    ],
    ids=["set before Triton is imported", "set too late"],
)
def test_the_variable_changes_no_verdict(prelude):
    wanted = [
        ("row_softmax", "tl.max(scores, axis=0)", "scores.max(0)"),
        ("row_softmax", ", mask=inside)", ")"),
    ]
    right, unmasked = verdicts(prelude, wanted, TRITON_INTERPRET="0")
    assert right == ["passed", None, "row_softmax: passed (9 of 9 cases)"]
    assert unmasked[:2] == ["wrong", "missing_mask"] and "in softmax_kernel: tl.store(" in unmasked[2]


@pytest.mark.slow
def test_without_triton_the_lab_runs_and_names_the_fix():
    names = ["vector_add", "row_softmax", "tiled_matmul", "fused_mlp", "flash_attention"]
    found = verdicts("sys.modules['triton'] = None", [(name, "", "") for name in names])
    assert [status for status, *_ in found] == ["unavailable"] * 5
    assert all("WSL or Colab" in feedback for *_, feedback in found)


@pytest.mark.slow
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_one_kernel_runs_interpreted_and_then_natively():
    script = (
        "import torch; from helpers.kernels import interpret_on_cpu; "
        "from helpers.reference.triton import row_softmax; interpret_on_cpu(); x = torch.randn(3, 9); "
        "torch.testing.assert_close(row_softmax(x), row_softmax(x.cuda()).cpu())"
    )
    run = run_python("-c", script, cwd=ROOT, env={"TRITON_INTERPRET": "0"})
    assert run.returncode == 0, run.stderr
