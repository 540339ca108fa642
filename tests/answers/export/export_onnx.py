import copy

import torch
from torch import nn
from torch.export import Dim

from tests.answers import right, wrong
from tests.answers.export.model_copies import eval_copy
from tests.answers.variants import variant


@right("export_onnx")
def onnx_with_modes_put_back(model, examples, path):
    modes = {module: module.training for module in model.modules()}
    to_onnx(model, examples, path, prepare=nn.Module.eval)
    for module, mode in modes.items():
        module.training = mode


def to_onnx(model, examples, path, prepare=eval_copy, then=id, dynamic=True, external=False):
    program = torch.onnx.export(
        prepare(model),
        tuple(examples.values()),
        input_names=list(examples),
        output_names=["logits"],
        dynamic_shapes=[{0: "batch"} if dynamic else None for _ in examples],
        verbose=False,
    )
    program.save(path, external_data=external)
    then(model)


variant("export_onnx", "training_mode", to_onnx, prepare=copy.deepcopy)
variant("export_onnx", "fixed_batch", to_onnx, dynamic=False)
variant("export_onnx", "external_data", to_onnx, external=True)
variant("export_onnx", "unfreezes_layer", to_onnx, prepare=nn.Module.eval, then=nn.Module.train)


@wrong("export_onnx", "shapes_by_wrong_name")
def shapes_by_the_keys(model, examples, path):
    shapes = {name: {0: Dim("batch")} for name in examples}
    torch.onnx.export(eval_copy(model), tuple(examples.values()), path, dynamic_shapes=shapes)


@wrong("export_onnx", "larger_example")
def expands_the_examples(model, examples, path):
    to_onnx(model, {name: x.expand(2, *x.shape[1:]).contiguous() for name, x in examples.items()}, path)
