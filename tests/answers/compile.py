import re

import torch
import torch.nn.functional as F
from torch import fx, nn

from tests.answers import right, wrong


def predicted(*counts):
    keys = [
        "batches of 8, 8, 8, with new values",
        "batches of 8, 16, 24, 32",
        "batches of 8, 16, 1, 24",
        "batches of 8, 16, 8, 24, with dynamic=False",
        "batches of 8: with grad, under no_grad, with grad",
        "batches of 8, with an optimizer step after each",
    ]
    return dict(zip(keys, counts))


@right("compilations")
def counts_from_the_lesson():
    return predicted(1, 2, 3, 3, 2, 1)


@wrong("compilations", "new_sizes")
def counts_one_graph_per_size():
    return predicted(1, 4, 4, 3, 2, 1)


@wrong("compilations", "size_one")
def counts_forget_size_one():
    return predicted(1, 2, 2, 3, 2, 1)


@wrong("compilations", "static")
def counts_keep_only_the_last_graph():
    return predicted(1, 2, 3, 4, 3, 1)


@wrong("compilations", "grad_mode")
def counts_ignore_grad_mode():
    return predicted(1, 2, 3, 3, 1, 1)


def plain(key):
    return key.replace("_orig_mod.", "")


@right("load_weights")
def load_by_name_map(model, checkpoint):
    names = {plain(key): key for key in model.state_dict()}
    model.load_state_dict({names.get(plain(key), key): value for key, value in checkpoint.items()})


@right("load_weights")
def load_by_copying(model, checkpoint):
    own, saved = (
        {tuple(p for p in k.split(".") if p != "_orig_mod"): v for k, v in state.items()}
        for state in (model.state_dict(), checkpoint)
    )
    if own.keys() != saved.keys():
        raise ValueError(f"keys differ: {own.keys() ^ saved.keys()}")
    for key, tensor in own.items():
        tensor.copy_(saved[key])


@wrong("load_weights", "compiled_target")
def load_cleans_only_the_checkpoint(model, checkpoint):
    model.load_state_dict({plain(key): value for key, value in checkpoint.items()})


@wrong("load_weights", "only_at_the_start")
def load_strips_only_the_leading_prefix(model, checkpoint):
    model = getattr(model, "_orig_mod", model)
    model.load_state_dict({re.sub(r"^_orig_mod\.", "", key): value for key, value in checkpoint.items()})


@wrong("load_weights", "not_strict")
def load_ignores_unknown_keys(model, checkpoint):
    saved = {plain(key): value for key, value in checkpoint.items()}
    model.load_state_dict({key: saved[plain(key)] for key in model.state_dict()})


@wrong("load_weights", "matches_by_position")
def load_pairs_keys_by_position(model, checkpoint):
    model.load_state_dict(dict(zip(model.state_dict(), checkpoint.values(), strict=True)))


@right("limit_and_score")
def score_with_clamps(x, limit):
    x = x * (limit / x.abs().max().clamp(min=limit))
    mask = x > 0
    return (x * mask).sum() / mask.sum().clamp(min=1)


@right("limit_and_score")
def score_with_wheres(x, limit):
    peak = x.abs().max()
    divisor = torch.where(peak > limit, peak / limit, 1.0)
    count = torch.count_nonzero(x > 0)
    return torch.relu(x / divisor).sum() / torch.where(count == 0, 1, count)


@wrong("limit_and_score", "mishandles_zeros")
def score_chooses_between_quotients(x, limit):
    peak = x.abs().max()
    x = torch.where(peak > limit, x * (limit / peak), x)
    return x.relu().sum() / (x > 0).sum().clamp(min=1)


@wrong("limit_and_score", "counts_every_entry")
def score_averages_over_all_entries(x, limit):
    peak = x.abs().max()
    return (x * (limit / torch.where(peak > limit, peak, limit))).relu().mean()


@right("limit_and_score")
def score_with_clamp_as_relu(x, limit):
    peak = x.abs().max()
    x = x * (limit / torch.where(peak > limit, peak, limit))
    return x.clamp(min=0).sum() / (x > 0).sum().clamp(min=1)


@wrong("limit_and_score", "graph_break")
def score_still_selects_by_mask(x, limit):
    peak = x.abs().max()
    x = x * (limit / torch.where(peak > limit, peak, limit))
    return x[x > 0].sum() / (x > 0).sum().clamp(min=1)


@right("FadeIn")
class FadeWithBuffer(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, x):
        self.calls += 1
        return x * (self.calls / self.steps).clamp(max=1.0)


@right("FadeIn")
class FadeWithSaturatingRebind(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.total = nn.Buffer(torch.tensor(float(steps)))
        self.seen = nn.Buffer(torch.zeros(()))

    def forward(self, x):
        self.seen = torch.minimum(self.seen + 1, self.total)
        return x * (self.seen / self.total)


@wrong("FadeIn", "graph_break")
class FadeReadsItem(FadeWithBuffer):
    def forward(self, x):
        self.calls += 1
        return x * min(self.calls.item() / self.steps, 1.0)


@wrong("FadeIn", "counts_late")
class FadeCountsAfterwards(FadeWithBuffer):
    def forward(self, x):
        y = x * (self.calls / self.steps).clamp(max=1.0)
        self.calls += 1
        return y


@wrong("FadeIn", "counter_has_an_axis")
class FadeCounterOfShapeOne(FadeWithBuffer):
    def __init__(self, steps):
        super().__init__(steps)
        self.calls = torch.zeros(1)


@wrong("FadeIn", "keeps_rising")
class FadeNeverStopsGrowing(FadeWithBuffer):
    def forward(self, x):
        self.calls += 1
        return x * (self.calls / self.steps).clamp(min=0.0)


@right("gelu_backend")
def gelu_by_editing_nodes(graph_module, example_inputs):
    for node in graph_module.graph.nodes:
        if node.target in (torch.relu, F.relu) or (node.op == "call_method" and node.target == "relu"):
            node.op, node.target, node.args, node.kwargs = "call_function", F.gelu, node.args[:1], {}
    graph_module.recompile()
    return graph_module.forward


@right("gelu_backend")
def gelu_by_interpreting(graph_module, example_inputs):
    class Swap(fx.Interpreter):
        def call_function(self, target, args, kwargs):
            return F.gelu(args[0]) if target in (torch.relu, F.relu) else target(*args, **kwargs)

        def call_method(self, target, args, kwargs):
            return F.gelu(args[0]) if target == "relu" else super().call_method(target, args, kwargs)

    return lambda *args: Swap(graph_module).run(*args)


@wrong("gelu_backend", "keeps_arguments")
def gelu_keeps_inplace_keyword(graph_module, example_inputs):
    for node in graph_module.graph.nodes:
        if node.target in (torch.relu, F.relu, "relu"):
            node.op, node.target = "call_function", F.gelu
    graph_module.recompile()
    return graph_module.forward


@wrong("gelu_backend", "misses_function")
def gelu_forgets_to_recompile(graph_module, example_inputs):
    for node in graph_module.graph.nodes:
        if node.target in (torch.relu, F.relu, "relu"):
            node.op, node.target, node.args, node.kwargs = "call_function", F.gelu, node.args[:1], {}
    return graph_module.forward


@wrong("gelu_backend", "matches_by_name")
def gelu_matches_by_substring(graph_module, example_inputs):
    for node in graph_module.graph.nodes:
        if node.op.startswith("call") and "relu" in str(node.target):
            node.op, node.target, node.args, node.kwargs = "call_function", F.gelu, node.args[:1], {}
    graph_module.recompile()
    return graph_module.forward


@wrong("gelu_backend", "misses_method")
def gelu_leaves_op_as_method(graph_module, example_inputs):
    for node in graph_module.graph.nodes:
        if node.target in (torch.relu, F.relu, "relu"):
            node.target, node.args, node.kwargs = F.gelu, node.args[:1], {}
    graph_module.recompile()
    return graph_module.forward


@wrong("limit_and_score", "small_limit")
def score_guards_the_peak_with_one(x, limit):
    peak = x.abs().max()
    x = torch.where(peak > limit, x * limit / peak.clamp(min=1), x)
    return x.relu().sum() / (x > 0).sum().clamp(min=1)


@wrong("load_weights")
@torch.no_grad()
def load_forgets_the_buffers(model, checkpoint):
    saved = {key.replace("_orig_mod.", ""): value for key, value in checkpoint.items()}
    if saved.keys() != {key.replace("_orig_mod.", "") for key in model.state_dict()}:
        raise KeyError("The keys differ.")
    for key, parameter in model.named_parameters():
        parameter.copy_(saved[key.replace("_orig_mod.", "")])


@wrong("load_weights", "plain_into_compiled")
def plain_checkpoints_go_straight_in(model, checkpoint):

    def plain(key):
        return ".".join(part for part in key.split(".") if part != "_orig_mod")

    if not any("_orig_mod" in key for key in checkpoint):
        model.load_state_dict(checkpoint)
        return
    own_keys = {plain(key): key for key in model.state_dict()}
    model.load_state_dict({own_keys.get(plain(key), key): value for key, value in checkpoint.items()})


@wrong("load_weights", "not_strict")
def strict_by_count(model, checkpoint):

    def plain(key):
        return ".".join(part for part in key.split(".") if part != "_orig_mod")

    own_keys = {plain(key): key for key in model.state_dict()}
    if len(checkpoint) != len(own_keys):
        raise KeyError
    model.load_state_dict(
        {own_keys.get(plain(key), key): value for key, value in checkpoint.items()}, strict=False
    )


@wrong("limit_and_score", "positive_peak")
def peak_is_the_minimum(x, limit):
    x = x * (limit / x.min().abs().clamp(min=limit))
    return x.relu().sum() / (x > 0).sum().clamp(min=1)


@wrong("FadeIn", "eval_mode")
class CountsInTrainingOnly(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, x):
        calls = self.get_buffer("calls").add_(int(self.training))
        return x * (calls / self.steps).clamp(max=1.0)


@wrong("FadeIn", "long_fade")
class CountsInOneByte(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.steps = steps
        self.register_buffer("calls", torch.tensor(0, dtype=torch.uint8))

    def forward(self, x):
        calls = self.get_buffer("calls").add_(1)
        return x * (calls / self.steps).clamp(max=1.0)
