import copy

import torch
from torch import nn

from tests.answers import right, wrong


def attempt(model, batches, spared=(), any_batch=True, rebuilt=True):
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config(reduce_range=True))
    for name in spared:
        quantizer.set_module_name_qconfig(name, None)
    shapes = ({0: torch.export.Dim("batch")},) if any_batch else None
    program = torch.export.export(copy.deepcopy(model), (torch.zeros(120, 6),), dynamic_shapes=shapes)
    prepared = prepare_pt2e(program.module(), quantizer)
    if batches:
        prepared(torch.cat(batches))
    converted = convert_pt2e(prepared)
    return torch.fx.GraphModule(converted, converted.graph) if rebuilt else converted


@right("quantize_within_budget")
def best_of_all(model, batches, score, budget):
    whole = attempt(model, batches)
    if score(model) - score(whole) <= budget:
        return whole
    names = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
    return max((attempt(model, batches, [name]) for name in names), key=score)


@wrong("quantize_within_budget", "not_calibrated")
def no_calibration(model, batches, score, budget):
    return attempt(model, [])


@wrong("quantize_within_budget", "wrong_ranges")
def first_batch_only(model, batches, score, budget):
    return attempt(model, batches[:1])


@wrong("quantize_within_budget", "fixed_batch")
def static_shapes(model, batches, score, budget):
    return attempt(model, batches, any_batch=False)


@wrong("quantize_within_budget", "too_cautious")
def always_spares_the_last(model, batches, score, budget):
    return attempt(model, batches, ["last"])


@wrong("quantize_within_budget", "float_weights_kept")
def not_rebuilt(model, batches, score, budget):
    return attempt(model, batches, rebuilt=False)


@wrong("quantize_within_budget", "over_budget")
def top_level_layers_only(model, batches, score, budget):
    for spared in [[], *([name] for name, layer in model.named_children() if isinstance(layer, nn.Linear))]:
        if score(candidate := attempt(model, batches, spared)) >= score(model) - budget:
            break
    return candidate
