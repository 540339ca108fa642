"""Three tools made of forward hooks."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from helpers.grading import Answer, Draw, Exercise, require
from helpers.reference import hooks_and_pretrained as reference


class Residual(nn.Module):
    """As in a ResNet: defined in another order than it runs, with one in-place ReLU that runs twice."""

    def __init__(self) -> None:
        super().__init__()
        self.relu = nn.ReLU(inplace=True)
        self.second, self.first = nn.Linear(5, 4), nn.Linear(4, 5)

    def forward(self, x: Tensor) -> Tensor:
        out = self.second(self.relu(self.first(x)))
        out += x
        return self.relu(out)


class Backwards(nn.Module):
    """Runs its layers in the opposite order to that in which they are registered."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.layers = nn.ModuleList(reversed(layers))

    def forward(self, x: Tensor) -> Tensor:
        for layer in reversed(self.layers):
            x = layer(x)
        return x


def _plain() -> nn.Sequential:
    return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2, bias=False))


def _nested() -> nn.Sequential:
    return nn.Sequential(OrderedDict(body=_plain(), head=nn.Sequential(nn.Linear(2, 7))))


def _require_no_hooks_left(answer: Answer, draw: Draw, *arguments: Any) -> None:
    for width, mistake, when in [(3, "leaves_hooks", "call"), (9, "leaves_hooks_on_error", "error")]:
        model = nn.Sequential(nn.ReLU(), nn.Linear(3, 2), nn.ReLU())
        for module in model.modules():
            module.register_forward_hook(lambda *_: None)
        outcome = answer.catching((RuntimeError,), model, draw(6, width), *arguments)
        counts = [len(module._forward_hooks) + len(module._forward_pre_hooks) for module in model.modules()]
        require(
            min(counts) == 1 or max(counts) > 1, "removes_other_hooks", "You remove someone else's hooks."
        )
        require(max(counts) == 1, mistake, f"After the {when}, your hooks are still on the model.")
        message = f"After the {when}, the model is left in eval mode. It arrived in training mode."
        require(model.training, f"changes_mode_after_{when}", message)
        message = "The model raised an error, and the caller never hears of it."
        require(width == 3 or outcome == "raises RuntimeError", "hides_error", message)


model_inventory = Exercise(
    reference.model_inventory,
    hints=[
        "Only running the model can tell you the order and the shapes. What else does running it change?",
        "A hook is not told its module's name, so bind the name to it. A leaf is a module with no "
        "`children()`. "
        "A forward pass in training mode changes batch norm's buffers, even under `no_grad`.",
        "Make a deep copy. Go through its `named_modules()`, give each leaf a hook that appends a "
        "row, and call "
        "the copy. Then there is nothing to clean up.",
    ],
)


def _rows(answer: Answer, model: nn.Module, x: Tensor) -> dict[str, object]:
    rows = answer(model, x)
    message = (
        "There are no rows. A hook fires only when the model that it is on runs. Note also that "
        "`children()` returns a generator, which is true even when it is empty."
    )
    require(rows or not list(model.children()), "no_rows", message)
    return {
        "the names": [row[0] for row in rows],
        "the shapes": [tuple(row[1]) for row in rows],
        "the counts": [row[2] for row in rows],
    }


@model_inventory.case("three layers in a row")
def three_layers(answer: Answer, draw: Draw) -> object:
    return _rows(answer, _plain(), draw(6, 3))


@model_inventory.case(
    "layers inside layers",
    cause="Nested modules go wrong. List the leaves at every depth, by their dotted names.",
    control=three_layers,
)
def nested(answer: Answer, draw: Draw) -> object:
    return _rows(answer, _nested(), draw(6, 3))


@model_inventory.case(
    "a frozen weight",
    cause="It goes wrong when one of a layer's parameters is frozen. Only those that require a gradient "
    "count.",
    control=three_layers,
)
def frozen(answer: Answer, draw: Draw) -> object:
    model = _plain()
    model.get_parameter("0.weight").requires_grad_(False)
    return _rows(answer, model, draw(6, 3))


@model_inventory.case(
    "layers that run in another order than they are defined",
    cause="It goes wrong when the layers run in another order than they are defined. The rows follow the "
    "model's own forward pass.",
    control=nested,
    explains_crash=True,
)
def run_order(answer: Answer, draw: Draw) -> object:
    return _rows(answer, Backwards(*_plain()), draw(6, 3))


@model_inventory.case(
    "a layer that runs twice",
    cause="It goes wrong for a residual block, with one ReLU that runs twice and an input of three axes. "
    "Each call gets a row, with its output's whole shape.",
    control=run_order,
)
def runs_twice(answer: Answer, draw: Draw) -> object:
    return _rows(answer, Residual(), draw(2, 6, 4))


@model_inventory.case(
    "a layer that never runs",
    cause="It goes wrong when the model has a layer that it never calls. A row stands for a call, so "
    "that layer has none.",
    control=runs_twice,
    explains_crash=True,
)
def idle_leaf(answer: Answer, draw: Draw) -> object:
    model = Residual()
    model.add_module("spare", nn.Linear(4, 2))
    return _rows(answer, model, draw(6, 4))


@model_inventory.case(
    "a model that is a leaf itself",
    cause="A model with no children goes wrong. It is a leaf itself, and its name in `named_modules()` "
    'is "".',
    control=three_layers,
    explains_crash=True,
)
def lone_leaf(answer: Answer, draw: Draw) -> object:
    return _rows(answer, nn.Linear(3, 5), draw(6, 3))


@model_inventory.case("the model afterwards")
def untouched(answer: Answer, draw: Draw) -> object:
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout().eval())
    before = [buffer.clone() for buffer in model.buffers()]
    rows = _rows(answer, model, draw(6, 3))
    message = "Your forward pass has changed batch norm's running statistics."
    require(all(map(torch.equal, before, model.buffers())), "changes_buffers", message)
    modes = [module.training for module in model.modules()]
    message = "A module is left in another mode. This model arrived with only its dropout in eval mode."
    require(modes == [True, True, True, False], "changes_mode", message)
    _require_no_hooks_left(answer, draw)
    return rows


@model_inventory.case("the model after an error in its last layer")
def untouched_after_error(answer: Answer, draw: Draw) -> object:
    model = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout().eval(), nn.Linear(9, 2))
    before = [buffer.clone() for buffer in model.buffers()]
    answer.catching((RuntimeError,), model, draw(6, 3))
    message = "After an error, batch norm's running statistics are not those that the model arrived with."
    require(all(map(torch.equal, before, model.buffers())), "changes_buffers_after_error", message)
    modes = [module.training for module in model.modules()]
    message = "After an error, a module is left in another mode. Only the dropout arrived in eval mode."
    require(modes == [True, True, False, True], "changes_mode_after_error", message)
    return True


@model_inventory.slips(
    lists_containers="Your rows include modules that contain others. List only the leaves.",
    late_binding="Every row has the same name. A function defined in a loop reads the loop's "
    "variable when it is "
    "called, and by then the loop has ended.",
    input_shapes="Those are the shapes of the inputs. A hook's third argument is the output.",
    counts_tensors="You count parameter tensors, and not the numbers in them.",
    class_names="Those are the names of the classes. A row needs the module's name in `named_modules()`.",
    skips_plain_leaves="Leaves with no parameters are missing. They get a row too, with a count of 0.",
    drops_batch_axis="Your shapes leave out the batch axis. A row has the whole shape of the output.",
    counts_weights_only="Your counts leave out the biases.",
)
def _inventory(slip: str, model: nn.Module, x: Tensor) -> list[tuple[str, tuple[int, ...], int]]:
    rows: list[tuple[str, tuple[int, ...], int]] = []

    def note(name: str, module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        counted = [p for p in module.parameters() if p.ndim > 1 or slip != "counts_weights_only"]
        sizes = [1 if slip == "counts_tensors" else p.numel() for p in counted if p.requires_grad]
        name = {"late_binding": list(modules)[-1], "class_names": type(module).__name__}.get(slip, name)
        shape = {"input_shapes": inputs[0].shape, "drops_batch_axis": output.shape[1:]}.get(
            slip, output.shape
        )
        if list(module.parameters()) or slip != "skips_plain_leaves":
            rows.append((name, tuple(shape), sum(sizes)))

    modules = dict(copy.deepcopy(model).named_modules())
    for name, module in modules.items():
        if slip == "lists_containers" or not list(module.children()):
            module.register_forward_hook(partial(note, name))
    modules[""](x)
    return rows


extract_features = Exercise(
    reference.extract_features,
    hints=[
        "A hook is handed the very tensor that travels on through the model. What can happen to it "
        "afterwards?",
        "`clone` copies the values and stays in the graph. A hook must return None, or else it replaces the "
        "output. A wrong name can raise an error when some hooks are already in place.",
        "Look each name up with `get_submodule`, register a hook that stores a clone unless it has "
        "one already, "
        "and keep the handles. Do that and the forward pass inside `try`, and remove the hooks in `finally`.",
    ],
)


def _features(answer: Answer, model: nn.Module, x: Tensor, names: Sequence[str]) -> dict[str, Tensor]:
    calls: list[object] = []
    model.register_forward_pre_hook(lambda *_: calls.append(None))
    features = answer(model, x, names)
    message = "The keys should be exactly the names that were asked for."
    if len(features) == 1 < len(names):
        message += " Note that a function defined in a loop reads the loop's variable only when it is called."
    require(set(features) == set(names), "wrong_keys", message, f"yours are {list(features)}")
    require(all(isinstance(v, Tensor) for v in features.values()), "wrong_type", "Each value is one tensor.")
    require(len(calls) <= 1, "runs_repeatedly", "You run the model more than once.")
    return {f"the output of {name!r}": features[name] for name in names}


@extract_features.case("one layer")
def one_layer(answer: Answer, draw: Draw) -> object:
    return _features(answer, _plain(), draw(6, 3), ["1"])


@extract_features.case("two layers")
def two_layers(answer: Answer, draw: Draw) -> object:
    return _features(answer, _plain(), draw(6, 3), ["2", "0"])


@extract_features.case(
    "dotted names, and a whole block",
    cause="Top-level layers work, but not a dotted name, or not the name of a module that contains others.",
    control=two_layers,
    explains_crash=True,
)
def dotted_names(answer: Answer, draw: Draw) -> object:
    return _features(answer, _nested(), draw(6, 3), ["body.1", "body", "head.0"])


@extract_features.case(
    "outputs that are then changed in place",
    cause="It goes wrong when the model later changes an output in place. The tensor that a hook is given "
    "travels on through the model, and so does one that a hook returns.",
    control=dotted_names,
)
def overwritten(answer: Answer, draw: Draw) -> object:
    return _features(answer, Residual(), draw(6, 4), ["first", "second"])


@extract_features.case(
    "a layer that runs twice",
    cause="It goes wrong for a module that runs twice. Its first output is the one to keep.",
    control=two_layers,
)
def later_call(answer: Answer, draw: Draw) -> object:
    return _features(answer, Residual(), draw(6, 4), ["relu"])


@extract_features.case(
    "a model in each mode",
    cause="Batch norm's output is wrong in training mode, or in eval mode. The model runs in the mode in "
    "which it arrives.",
    control=two_layers,
)
def switches_mode(answer: Answer, draw: Draw) -> object:
    models = [nn.Sequential(nn.BatchNorm1d(3)).train(mode) for mode in (True, False)]
    return {f"training={m.training}": _features(answer, m, draw(6, 3), ["0"]) for m in models}


@extract_features.case("a loss on the features")
def gradient(answer: Answer, draw: Draw) -> object:
    model = _plain()
    (features,) = _features(answer, model, draw(6, 3), ["1"]).values()
    message = "The features are cut off from autograd, as they are after `detach` or under `no_grad`."
    require(features.requires_grad, "lost_gradient", message)
    (found,) = answer.run(
        torch.autograd.grad, features.sum(), model.get_parameter("0.weight"), allow_unused=True
    )
    require(
        found is not None,
        "runs_a_copy",
        "No gradient reaches the model's own weights. The features must stay in the graph of the very "
        "model that you are given.",
    )
    return {"the gradient of the first weight": found}


@extract_features.case("the model afterwards")
def cleans_up(answer: Answer, draw: Draw) -> object:
    _require_no_hooks_left(answer, draw, ["0", "1"])
    return True


@extract_features.case("a name that the model does not have")
def unknown_name(answer: Answer, draw: Draw) -> object:
    model = _plain()
    outcome = answer.catching((Exception,), model, draw(6, 3), ["0", "missing"])
    message = "A name that the model does not have is passed over in silence. Raise an error."
    require(outcome == "raises Exception", "ignores_unknown_name", message)
    message = "After an unknown name, the hooks for the names before it are still on the model."
    require(not model[0]._forward_hooks, "leaves_hooks_on_bad_name", message)
    return True


@extract_features.mistake("Those are the modules' inputs. A hook's third argument is the output.")
def keeps_inputs(model: nn.Module, x: Tensor, names: Sequence[str]) -> dict[str, Tensor]:
    features: dict[str, Tensor] = {}

    def keep(name: str, module: nn.Module, inputs: tuple[Tensor]) -> None:
        features.setdefault(name, inputs[0].clone())

    handles = []
    try:
        for name in names:
            handles.append(model.get_submodule(name).register_forward_pre_hook(partial(keep, name)))
        model(x)
    finally:
        for handle in handles:
            handle.remove()
    return features


@extract_features.mistake("Every name gets the output of the whole model, and not that of its own submodule.")
def keeps_final_output(model: nn.Module, x: Tensor, names: Sequence[str]) -> dict[str, Tensor]:
    known = [name for name in names if model.get_submodule(name) is not None]
    return dict.fromkeys(known, model(x))


find_dead_layer = Exercise(
    reference.find_dead_layer,
    hints=[
        "Half of a healthy ReLU's outputs are zero. Over which axes must a unit be zero, to be dead?",
        "Reduce over every axis except axis 1, which leaves one True or False for each unit. Hooks "
        "fire in the "
        "order in which the layers run.",
        "Give each `nn.ReLU` a hook that works out its share of dead units, and appends its name to "
        "a list if "
        "that reaches `share`. Run the model, remove the hooks in a `finally`, and return the list's "
        "first entry.",
    ],
)


class Mask(nn.Module):
    """Decides which outputs of the ReLU after it are zero."""

    def __init__(self, alive: Callable[[Tensor], Tensor], level: float = 1.0) -> None:
        super().__init__()
        self.alive, self.level = alive, level

    def forward(self, x: Tensor) -> Tensor:
        return torch.where(self.alive(torch.arange(x.numel()).view(x.shape)), self.level, -1.0)


def _stage(alive: Callable[[Tensor], Tensor], level: float = 1.0) -> nn.Sequential:
    return nn.Sequential(OrderedDict(mask=Mask(alive, level), relu=nn.ReLU()))


def _with_dead_units(count: int) -> nn.Sequential:
    """For inputs of shape (7, 20)."""
    return _stage(lambda position: position % 20 >= count)


def _chain(*stages: nn.Module) -> nn.Sequential:
    return nn.Sequential(*(layer for stage in stages for layer in stage.children()))


@find_dead_layer.case("a healthy model, and one whose second ReLU is all zeros")
def all_zeros(answer: Answer, draw: Draw) -> None:
    dead, healthy = (
        answer(_chain(_with_dead_units(3), _with_dead_units(count), _with_dead_units(5)), draw(7, 20))
        for count in (20, 0)
    )
    seen = f"you return {dead!r} for the model with a dead ReLU, and {healthy!r} for the healthy one"
    message = "A ReLU whose output is all zeros is not found. A forward hook's third argument is the output."
    require(dead is not None, "misses_dead_layer", message, seen)
    message = "You name a layer in a healthy model, where no ReLU has more than 5 dead units out of 20."
    require(healthy is None, "blames_healthy_layer", message, seen)
    message = (
        "You name the last layer, and not the dead one. Note that a function defined in a loop reads the "
        "loop's variable only when it is called."
    )
    require(dead != "5", "names_last_layer", message, seen)
    message = "You return another name than the dead ReLU's, which in `named_modules()` is '3'."
    require(dead == "3", "wrong_name", message, seen)


@find_dead_layer.case(
    "two dead layers",
    cause="One dead layer works, but two do not. The answer is the first one to run.",
    control=all_zeros,
)
def first_of_two(answer: Answer, draw: Draw) -> None:
    answer(_chain(_with_dead_units(20), _with_dead_units(20)), draw(7, 20))


@find_dead_layer.case(
    "layers inside layers",
    cause="A ReLU inside another module goes wrong. Give its dotted name.",
    control=all_zeros,
)
def deep_inside(answer: Answer, draw: Draw) -> None:
    answer(nn.Sequential(_with_dead_units(0), _with_dead_units(20)), draw(7, 20))


@find_dead_layer.case(
    "layers that run in another order than they are defined",
    cause="It goes wrong when the layers run in another order than they are defined. The answer is the "
    "first dead layer to run.",
    control=deep_inside,
)
def runs_first(answer: Answer, draw: Draw) -> None:
    answer(Backwards(_with_dead_units(20), _with_dead_units(20)), draw(7, 20))


@find_dead_layer.case(
    "19 and 17 dead units out of 20",
    cause="A layer that is only partly dead is misjudged. The share of its dead units is compared with "
    "`share`, whose default is 0.9.",
    control=all_zeros,
)
def partly_dead(answer: Answer, draw: Draw) -> None:
    for dead in (19, 17):
        answer(_with_dead_units(dead), draw(7, 20))
    for share in (0.5, 0.56):
        answer(_with_dead_units(11), draw(7, 20), share)


@find_dead_layer.case(
    "exactly the given share",
    cause="A layer in which exactly `share` of the units are dead is misjudged. It counts as dead. Note "
    "that in float32, 0.9 is a little less than Python's 0.9.",
    control=partly_dead,
)
def at_the_limit(answer: Answer, draw: Draw) -> None:
    answer(_with_dead_units(10), draw(7, 20), 0.5)
    answer(_with_dead_units(20), draw(7, 20), 1.0)
    answer(_with_dead_units(18), draw(7, 20))


@find_dead_layer.case(
    "a layer in which each unit fires for one sample in forty",
    cause="A layer that is sparse, but not dead, is misjudged. A unit is dead only if it is zero for "
    "every sample.",
    control=all_zeros,
)
def only_sparse(answer: Answer, draw: Draw) -> None:
    answer(_stage(lambda position: position < 20), draw(40, 20))
    answer(_stage(lambda position: position >= 39 * 20), draw(40, 20))


@find_dead_layer.case(
    "a faint signal",
    cause="A layer whose outputs are all 1e-12 is misjudged. A unit is dead only if it is exactly 0.",
    control=all_zeros,
)
def faint(answer: Answer, draw: Draw) -> None:
    answer(_stage(lambda position: position >= 0, level=1e-12), draw(7, 20))


@find_dead_layer.case(
    "a batch of one sample",
    cause="Larger batches work, but not a batch of one sample. The units still lie along axis 1.",
    control=partly_dead,
    explains_crash=True,
)
def one_sample(answer: Answer, draw: Draw) -> None:
    for dead in (19, 17):
        answer(_with_dead_units(dead), draw(1, 20))


@find_dead_layer.case(
    "images, in which each channel fires at one place or at none",
    cause="Images go wrong. A unit is a whole channel, and is alive if it fires at any position.",
    control=only_sparse,
    explains_crash=True,
)
def channels(answer: Answer, draw: Draw) -> None:
    answer(_stage(lambda position: position % 30 == 0), draw(2, 20, 5, 6))
    answer(_stage(lambda position: position % 30 == 29), draw(2, 20, 5, 6))
    answer(_stage(lambda position: position < 30), draw(2, 20, 5, 6))


@find_dead_layer.case(
    "zeros from a layer that is no ReLU",
    cause="It goes wrong when another kind of layer puts out zeros. Only an `nn.ReLU` can be the answer.",
    control=all_zeros,
)
def other_kinds(answer: Answer, draw: Draw) -> None:
    for layer in (nn.Threshold(99.0, 0.0), nn.ReLU6()):
        answer(nn.Sequential(layer, _with_dead_units(0)), -draw(7, 20).abs())


@find_dead_layer.case(
    "a ReLU that runs twice, and is dead in one of its calls",
    cause="It goes wrong for a ReLU that runs twice. Each call has an output of its own, and either can"
    " be dead.",
    control=all_zeros,
)
def dead_in_one_call(answer: Answer, draw: Draw) -> None:
    for counts in ((20, 0), (0, 20)):
        first, second = (_with_dead_units(count) for count in counts)
        answer(nn.Sequential(*first, second[0], first[1]), draw(7, 20))


@find_dead_layer.case(
    "a dead ReLU whose output is then changed in place",
    cause="It goes wrong when the model later changes a ReLU's output in place. What counts is the "
    "output as the ReLU returned it.",
    control=deep_inside,
)
def changed_later(answer: Answer, draw: Draw) -> None:
    answer(nn.Sequential(_with_dead_units(20), nn.Threshold(0.5, 1.0, inplace=True)), draw(7, 20))


@find_dead_layer.case(
    "a batch norm in each mode",
    cause="A model with batch norm is misjudged in training mode, or in eval mode. It runs in the mode in "
    "which it arrives.",
    control=all_zeros,
)
def in_each_mode(answer: Answer, draw: Draw) -> None:
    for training in (True, False):
        answer(nn.Sequential(nn.BatchNorm1d(20), nn.ReLU()).train(training), draw(7, 20) - 50)


@find_dead_layer.case("the model afterwards")
def removes_hooks(answer: Answer, draw: Draw) -> object:
    _require_no_hooks_left(answer, draw)
    return True
