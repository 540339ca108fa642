"""Functions that write a file, which the check then runs in its real runtime."""

import copy
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from helpers.chatter import held_back
from helpers.checks.export.exporting import EXPORT_SECONDS, agree, exporting, side_by_side
from helpers.grading import Answer, Draw, Exercise, require
from helpers.grading.result import Cause
from helpers.reference import export as reference

TRAINING_MODE = "You export the model in training mode"
TRAINING_SHIFT = 16.0
REFUSALS = {
    r"top-level keys must be the arg names": Cause(
        "shapes_by_wrong_name",
        "The keys of a `dynamic_shapes` dict must be the names in `forward`. A tuple, in order, needs none.",
    ),
    r"0 in strides is not supported": Cause(
        "expanded_example", "`expand` gives a view with a stride of 0. Call `.contiguous()` after it."
    ),
    r"_native_batch_norm_legit_functional": Cause(
        "training_mode", f"{TRAINING_MODE}, and ExecuTorch has no batch norm that trains."
    ),
    r"specialized it to be a constant \(1\)|0/1 specialized": Cause(
        "example_of_one", "Export fixes an axis whose example has size 1. Give it a larger one."
    ),
}


class _TwoNorms(nn.Module):
    """In training, with one norm frozen, so that `model.train()` does not put it back as it was."""

    def __init__(self, layer: nn.Module, norm: Callable[[int], nn.Module], draw: Draw) -> None:
        super().__init__()
        self.layer, self.norm, self.frozen = layer, norm(2), norm(2).eval()
        self.norm.get_buffer("running_mean").copy_(draw(2) + 3)


class _Tagger(_TwoNorms):
    """Shows its mode by a shift, since ONNX Runtime may drop a dropout, and run any batch norm as in eval."""

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return self.layer(self.norm(x)).flatten(1) + y + TRAINING_SHIFT * self.training


class _Convolution(_TwoNorms):
    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.layer(x)).flatten(1)


@contextmanager
def _written(answer: Answer, name: str, model: nn.Module, *arguments: object) -> Iterator[Path]:
    """Yields the file that the answer writes. The model is judged last, since the file matters more."""
    before = copy.deepcopy(model)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder) / name
        with exporting(answer, REFUSALS):
            answer.function(model, *arguments, path)
        require(path.is_file(), "no_file", "There is no file at `path` when your function returns.")
        with held_back():
            yield path
    modes = zip(before.named_modules(), model.modules(), strict=False)
    changed = [name or "the model" for (name, old), new in modes if old.training != new.training]
    require(
        changed != ["frozen"],
        "unfreezes_layer",
        "The file is right, but a layer that was in eval mode is now training. `model.train()` "
        "sets them all.",
    )
    require(
        not changed,
        "changes_mode",
        "The file is right, but the caller's model is no longer in the modes that it came in.",
    )
    old, new = before.state_dict(keep_vars=True), model.state_dict(keep_vars=True)
    require(
        all(
            agree(new.get(key), old[key]) and new[key].requires_grad == old[key].requires_grad for key in old
        ),
        "changes_weights",
        "The file is right, but you have changed or frozen the weights or statistics of the caller's model.",
    )


def _require_parity(actual: Tensor, expected: Tensor) -> None:
    message = f"Your file runs, but differs from the model in eval mode, on a batch of {len(expected)}."
    require(agree(actual, expected), "file_differs", message, side_by_side(actual, expected))


export_onnx = Exercise(
    reference.export_onnx,
    seconds=EXPORT_SECONDS,
    compared=False,
    needs=["onnx"],
    hints=[
        "Start from the lesson's call. Then list the folder, and print the session's inputs and "
        "their shapes.",
        "`dynamic_shapes` needs an entry for each input. Submodules have their own `training` flags, so it "
        "is easier to export a copy than to put them all back.",
        "Export `copy.deepcopy(model).eval()`, with the dict's values as a tuple and its keys as "
        "`input_names`, one `{0: batch}` for each input, `output_names`, and `external_data=False`.",
    ],
)


@export_onnx.case("a model in mid-training with two inputs, run in ONNX Runtime on 3, 1 and 70 rows")
def onnx_file(answer: Answer, draw: Draw) -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

    def rows(n: int) -> dict[str, Tensor]:
        return {"signal": draw(n, 2, 40), "offsets": draw.integers(9, n, 16)}

    # The exporter keeps small weights inside the file even with external data, and these are large enough.
    model = _Tagger(nn.Linear(40, 8), nn.BatchNorm1d, draw)
    original = copy.deepcopy(model).eval()
    with _written(answer, "model.onnx", model, rows(1)) as path:
        others = [other.name for other in path.parent.iterdir() if other != path and other.stat().st_size]
        message = (
            "You write a second file, so the .onnx alone cannot be shipped. By default, the exporter puts "
            "the weights beside it."
        )
        require(not others, "external_data", message, f"beside it: {', '.join(others)}")
        session = _onnx_session(path)
        _require_ports(session, list(rows(1)))
        for n in (3, 1, 70):
            inputs = rows(n)
            logits = _onnx_logits(session, inputs)
            expected = original(*inputs.values()).detach()
            message = f"{TRAINING_MODE}, so the file keeps what `forward` does only while training."
            require(not agree(logits - TRAINING_SHIFT, expected), "training_mode", message)
            _require_parity(logits, expected)


@export_onnx.case(
    "a model in eval mode with one input, and an example of 3 rows",
    cause="Two inputs with examples of one row work, but one input with an example of 3 rows does not. "
    "`examples` has a tensor for each argument, with a batch of any size.",
    control=onnx_file,
    explains_crash=True,
)
def larger_example(answer: Answer, draw: Draw) -> None:
    model, x = nn.Linear(4, 2).eval(), draw(5, 4)
    with _written(answer, "model.onnx", model, {"signal": draw(3, 4)}) as path:
        session = _onnx_session(path)
        _require_ports(session, ["signal"])
        _require_parity(_onnx_logits(session, {"signal": x}), model(x).detach())


def _onnx_logits(session: Any, inputs: dict[str, Tensor]) -> Tensor:
    try:
        outputs = session.run(None, {name: value.numpy() for name, value in inputs.items()})
    except Exception as error:
        message = f"ONNX Runtime cannot run your file on {len(inputs['signal'])} row(s)."
        require(False, "fails_to_run", message, str(error))
    return torch.from_numpy(outputs[0])


def _onnx_session(path: Path) -> Any:
    import onnxruntime

    try:
        return onnxruntime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])
    except Exception as error:
        require(False, "not_onnx", "ONNX Runtime cannot load your file.", str(error))


def _require_ports(session: Any, names: list[str]) -> None:
    inputs = {port.name: port.shape for port in session.get_inputs()}
    outputs = [port.name for port in session.get_outputs()]
    message = f"The file's inputs are named {list(inputs)}, and the keys of `examples` are {names}."
    require(inputs.keys() == set(names), "input_names", message)
    require(outputs == ["logits"], "output_name", f"The file's outputs are named {outputs}, not ['logits'].")
    fixed = [name for name, shape in inputs.items() if isinstance(shape[0], int)]
    message = (
        "The batch size is fixed in your file. Declare axis 0 of every input dynamic, with an example of two "
        "rows or more."
    )
    require(not fixed, "fixed_batch", message, f"its inputs are {inputs}")


export_pte = Exercise(
    reference.export_pte,
    seconds=EXPORT_SECONDS,
    compared=False,
    needs=["executorch"],
    hints=[
        "Most of the lesson's silent failures are waiting in these arguments.",
        "`image` will not do as the example: look at its first size, and at its strides.",
        "Repeat `image` into a contiguous batch of `max_batch`. Export a copy of the model in eval mode, "
        "with `Dim(..., max=max_batch)`. Lower it with the XNNPACK partitioner, and write out the `.buffer`.",
    ],
)
MAX_BATCH = 19
CONVOLUTION_CAP = 15


@export_pte.case(f"a model in mid-training and a channels_last image, run on 3, 1 and {MAX_BATCH} images")
def pte_file(answer: Answer, draw: Draw) -> None:
    model = _Convolution(nn.Conv2d(3, 2, 3), nn.BatchNorm2d, draw)
    original = copy.deepcopy(model).eval()
    with _written(answer, "model.pte", model, draw(1, 4, 5, 3).permute(0, 3, 1, 2), MAX_BATCH) as path:
        from executorch.runtime import Runtime

        content = path.read_bytes()
        message = "That is not a .pte file. Write the `.buffer` of what `to_executorch()` returns."
        require(content[4:6] == b"ET", "not_a_pte", message)
        try:
            program = Runtime.get().load_program(content)
            method = program.load_method("forward")
        except RuntimeError as error:
            require(False, "fails_to_load", "ExecuTorch cannot load your file.", str(error))
        _require_plan(method.metadata.input_tensor_meta(0).sizes()[0])
        for n in (3, 1, MAX_BATCH):
            images = draw(n, 3, 4, 5)
            logits = _execute(method, images)
            expected = original(images).detach()
            permuted = images.contiguous(memory_format=torch.channels_last)
            require(
                agree(logits, expected) or not agree(_execute(method, permuted), expected),
                "channels_last_example",
                "Your file misreads contiguous images: it was planned for your example's layout, "
                "channels_last.",
            )
            _require_parity(logits, expected)
        message = "Your file is right, but all of it runs on the slow portable kernels. Pass a partitioner."
        require(b"XnnpackBackend" in content, "no_backend", message)


def _require_plan(planned: int) -> None:
    require(
        planned != 1,
        "batch_of_one",
        "Your file takes one image only. It needs a dynamic batch axis, and a larger example.",
    )
    require(
        planned != CONVOLUTION_CAP,
        "small_example",
        f"Your file plans memory for {planned} images, and `max_batch` is {MAX_BATCH}. With an example of "
        "fewer than 16, lowering a convolution caps the batch there.",
    )
    require(
        planned == MAX_BATCH,
        "wrong_bound",
        f"Your file plans memory for {planned} images, and `max_batch` is {MAX_BATCH}. It takes that number "
        "from the `max` of a `Dim`, or else from the example.",
    )


def _execute(method: Any, images: Tensor) -> Tensor:
    try:
        outputs = method.execute([images])
    except RuntimeError as error:
        message = f"Your file refuses a batch of {len(images)}. The batch axis must be dynamic, from 1 up."
        require("set_inputs" not in str(error), "fixed_batch", message)
        require(
            False, "fails_to_run", f"ExecuTorch cannot run your file on {len(images)} image(s).", str(error)
        )
    return outputs[0].clone()
