import copy

import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim, export

from helpers.reference.export import export_outcomes
from tests.answers import right, wrong
from tests.variants import variant

STORIES = list(export_outcomes())


@right("export_outcomes")
def outcomes_in_a_list():
    ends = ["call fails", "same", "call fails", "export fails", "same", "export fails", "differs"]
    return dict(zip(STORIES, ends))


@right("PaddedPool")
class PoolByRunningSums(nn.Module):
    def forward(self, x, lengths):
        sums = F.pad(x.cumsum(1), (0, 0, 1, 0))
        picked = sums.gather(1, lengths.view(-1, 1, 1).expand(-1, 1, x.shape[2])).squeeze(1)
        return picked / lengths.clamp_min(1).unsqueeze(1)


class Pool(nn.Module):
    steps = staticmethod(lambda x, lengths: torch.arange(x.shape[1]))
    blank = staticmethod(lambda x, mask: x.masked_fill(~mask, 0))
    divisor = staticmethod(lambda lengths: lengths.clamp(min=1).view(-1, 1))

    def forward(self, x, lengths):
        mask = self.steps(x, lengths) < lengths[:, None]
        return self.blank(x, mask[..., None]).sum(1) / self.divisor(lengths)


variant("PaddedPool", "multiplies_by_mask", Pool, blank=lambda x, mask: x * mask)
variant("PaddedPool", "includes_padding", Pool, blank=lambda x, mask: x)
variant("PaddedPool", "changed_input", Pool, blank=lambda x, mask: x.masked_fill_(~mask, 0))
variant("PaddedPool", "empty_row", Pool, divisor=lambda lengths: lengths[:, None])
variant("PaddedPool", "no_full_row", Pool, steps=lambda x, lengths: torch.arange(lengths.max()))
variant("PaddedPool", "fixes_time", Pool, steps=lambda x, lengths: torch.arange(len(x[0])))
variant("PaddedPool", "fixes_batch", Pool, divisor=lambda n: n.clamp(min=1).view(len(n), 1))


@wrong("PaddedPool", "hides_real_nan")
class PoolByNanMean(nn.Module):
    def forward(self, x, lengths):
        is_padding = torch.arange(x.shape[1]) >= lengths[:, None]
        return x.masked_fill(is_padding[..., None], torch.nan).nanmean(1).nan_to_num()


@right("EarlyExit")
class Exit(nn.Module):
    sure = staticmethod(lambda z, threshold: ~(F.softmax(z, -1).max(-1).values < threshold).any())
    choose = staticmethod(lambda sure, z, rest: torch.cond(sure, lambda: z + 0, rest))

    def __init__(self, quick, careful, threshold):
        super().__init__()
        self.models, self.bar = nn.ModuleList([quick, careful]), threshold

    def forward(self, x):
        z = self.models[0](x)
        return self.choose(self.sure(z, self.bar), z, lambda: self.models[1](x))


variant("EarlyExit", "strict_threshold", Exit, sure=lambda z, bar: (z.softmax(1).amax(1) > bar).all())
variant("EarlyExit", "condition_per_row", Exit, sure=lambda z, bar: z.softmax(1).amax(1) >= bar)
variant("EarlyExit", "python_branch", Exit, choose=lambda sure, z, rest: z if sure else rest())
variant("EarlyExit", "always_runs_careful", Exit, choose=lambda sure, z, rest: torch.where(sure, z, rest()))
variant("EarlyExit", "returns_operand", Exit, choose=lambda sure, z, rest: torch.cond(sure, lambda: z, rest))
variant("EarlyExit", "branches_already_run", Exit, choose=lambda sure, z, rest: torch.cond(sure, z, rest()))


def in_pieces(run, images, size, tidy=torch.Tensor.contiguous, keep=torch.clone, spare=0, trim=True):
    missing = -len(images) % size or spare * size
    filled = torch.cat([images, images[[0] * missing]])
    return torch.cat([keep(run(tidy(batch))) for batch in filled.split(size)])[
        : len(images) if trim else None
    ]


def with_options(exercise, mistake, function, **options):
    def answer(*arguments):
        return function(*arguments, **options)

    answer.__name__ = "_".join([mistake, *options])
    wrong(exercise, mistake)(answer)


right("run_fixed_batches")(in_pieces)
with_options("run_fixed_batches", "keeps_channels_last", in_pieces, tidy=torch.clone)
with_options("run_fixed_batches", "keeps_the_output", in_pieces, keep=torch.detach)
with_options("run_fixed_batches", "extra_calls", in_pieces, spare=1)
with_options("run_fixed_batches", "short_last_batch", in_pieces, trim=False)


@wrong("run_fixed_batches", "wrong_batch_size")
def never_fills_up(run, images, size):
    return torch.cat([run(batch.contiguous()).clone() for batch in images.split(size)])


@right("run_fixed_batches")
def wraps_round(run, images, size):
    n = len(images)
    batches = (images[torch.arange(i, i + size) % n].contiguous() for i in range(0, n, size))
    return torch.cat([run(batch).clone() for batch in batches])[:n]


def eval_copy(model):
    return copy.deepcopy(model).eval()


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


with_options("export_onnx", "training_mode", to_onnx, prepare=copy.deepcopy)
with_options("export_onnx", "fixed_batch", to_onnx, dynamic=False)
with_options("export_onnx", "external_data", to_onnx, external=True)
with_options("export_onnx", "unfreezes_layer", to_onnx, prepare=nn.Module.eval, then=nn.Module.train)


@wrong("export_onnx", "shapes_by_wrong_name")
def shapes_by_the_keys(model, examples, path):
    shapes = {name: {0: Dim("batch")} for name in examples}
    torch.onnx.export(eval_copy(model), tuple(examples.values()), path, dynamic_shapes=shapes)


@right("export_pte")
def to_pte(model, image, max_batch, path, prepare=eval_copy, rows=None, layout=torch.Tensor.contiguous):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge

    example = layout(torch.cat([image] * (rows or max_batch)))
    program = export(prepare(model), (example,), dynamic_shapes=[{0: Dim("n", max=max_batch)}])
    with open(path, "wb") as file:
        to_edge(program).to_backend(XnnpackPartitioner()).to_executorch().write_to_file(file)


with_options("export_pte", "example_of_one", to_pte, rows=1)
with_options("export_pte", "small_example", to_pte, rows=2)
with_options("export_pte", "channels_last_example", to_pte, layout=torch.clone)


@right("EarlyExit")
class PrintsInABranch(nn.Module):
    def __init__(self, quick, careful, threshold):
        super().__init__()
        self.quick, self.careful, self.threshold = quick, careful, threshold

    def forward(self, x):
        def go_on(x, logits):
            print("careful")
            return self.careful(x)

        logits = self.quick(x)
        is_sure = logits.softmax(1).amax(1).min() >= self.threshold
        return torch.cond(is_sure, lambda x, logits: logits.clone(), go_on, (x, logits))


variant(
    "PaddedPool", "infinite_padding", Pool, blank=lambda x, mask: x.masked_fill(x.isnan() & ~mask, 0) * mask
)


@wrong("PaddedPool", "axes_of_one")
class SqueezesTheLengths(Pool):
    def forward(self, x, lengths):
        return super().forward(x, lengths).unsqueeze(1).squeeze()


@wrong("run_fixed_batches", "channels_last_unfilled")
def contiguous_only_when_filled(run, images, size):
    n = len(images)
    if n % size:
        images = torch.cat([images, images.new_zeros(-n % size, *images.shape[1:])]).contiguous()
    return torch.cat([run(batch).clone() for batch in images.split(size)])[:n]


@wrong("run_fixed_batches", "exactly_one_batch")
def hands_on_a_full_batch(run, images, size):
    return run(images.contiguous()) if len(images) == size else wraps_round(run, images, size)


@wrong("export_onnx", "larger_example")
def expands_the_examples(model, examples, path):
    to_onnx(model, {name: x.expand(2, *x.shape[1:]).contiguous() for name, x in examples.items()}, path)
