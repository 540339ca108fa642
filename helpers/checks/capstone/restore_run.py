import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from helpers.checks.capstone.models import examples, loss_of, new_model, new_optimizer
from helpers.checks.multi_node.models import flat_weights
from helpers.grading import Answer, Draw, Exercise, require
from helpers.reference import capstone as reference

restore_run = Exercise(
    reference.restore_run,
    hints=[
        "Go through the rules one at a time, and find for each a file on which the given code breaks it. "
        "What will the trainer do to that file, once it has been told 0?",
        "A missing file and an unreadable one need different answers. And a loop over one recipe cannot see "
        "a setting that only the other has.",
        "Return 0 if the path does not exist. Turn any exception of `torch.load` into a ValueError. Collect "
        "the differences over the names of both recipes, and raise. Only then load both states.",
    ],
)
RECIPE = {"steps": 50, "batch": 6, "max_norm": 0.5, "seed": 3}


@restore_run.starter
def forgiving(path: Path, model: nn.Module, optimizer: Optimizer, recipe: dict[str, Any]) -> int:
    try:
        saved = torch.load(path, map_location="cpu")
    except Exception:
        return 0
    model.load_state_dict(saved["model"])
    for name, value in recipe.items():
        if saved["recipe"].get(name, value) != value:
            raise ValueError(f"{path} is from a run that differs in {name}.")
    return saved["step"]


def _state(model: nn.Module, optimizer: Optimizer) -> tuple[list[float], list[Any]]:
    return flat_weights(model).tolist(), [s["momentum_buffer"].tolist() for s in optimizer.state.values()]


@contextmanager
def _saved_run(draw: Draw, step: int = 20) -> Iterator[tuple[Path, Any]]:
    model = new_model(seed=1)
    optimizer = new_optimizer(model)
    loss_of(model, *examples(draw, [5, 3])).backward()
    optimizer.step()
    with tempfile.TemporaryDirectory() as folder:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save(state | {"step": step, "recipe": RECIPE}, path := Path(folder, "run.pt"))
        yield path, _state(model, optimizer)


def _restore(answer: Answer, path: Path, recipe: dict[str, Any]) -> tuple[Any, Any]:
    """What the answer returned, or its ValueError, and the state that it left."""
    model = new_model()
    optimizer, before = new_optimizer(model), path.read_bytes() if path.exists() else None
    fresh, given = _state(model, optimizer), dict(recipe)
    with answer.running():
        try:
            result = answer.function(path, model, optimizer, given)
        except ValueError as error:
            result = error
    after = path.read_bytes() if path.exists() else None
    require(after == before, "touches_file", "You change or remove the file. It may be somebody's only copy.")
    require(given == recipe, "changed_input", "You change the recipe that you are given.")
    if isinstance(result, ValueError):
        message = (
            "You raise ValueError after loading from the checkpoint. Check everything first, and load last."
        )
        require(_state(model, optimizer) == fresh, "loads_then_refuses", message)
    return result, _state(model, optimizer)


@restore_run.case("no file yet")
def new_run(answer: Answer, draw: Draw) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        result, _ = _restore(answer, Path(folder, "run.pt"), RECIPE)
    require(not isinstance(result, ValueError), "refuses_new_run", "With no file, the run is new: return 0.")
    return {"returned": result}


def _resume(answer: Answer, draw: Draw, recipe: dict[str, Any]) -> Any:
    with _saved_run(draw) as (path, saved):
        result, state = _restore(answer, path, recipe)
    require(not isinstance(result, ValueError), "refuses_own_run", "You refuse a recipe that is equal.")
    require(state[0] == saved[0], "model_not_loaded", "The model does not have the saved weights.")
    require(state[1] == saved[1], "optimizer_not_loaded", "The optimizer does not have its saved state.")
    message = 'Return "step" as it was saved. Steps count from 0, so the number done is that of the next.'
    require(result not in (19, 21), "step_off_by_one", message, f"saved 20, returned {result}")
    return {"returned": result}


add_case = restore_run.cases_run_by(_resume)
same_recipe = add_case("the same recipe", RECIPE)
add_case("the same recipe, written in another order", dict(reversed(RECIPE.items())))


@restore_run.case("a checkpoint of step 0")
def step_zero(answer: Answer, draw: Draw) -> Any:
    with _saved_run(draw, step=0) as (path, saved):
        result, state = _restore(answer, path, RECIPE)
    message = "A checkpoint of step 0 is not restored. It is a checkpoint like any other."
    require(not isinstance(result, ValueError) and state == saved, "refuses_own_run", message)
    return {"returned": result}


def _require_refusal(answer: Answer, draw: Draw, recipe: dict[str, Any], mistake: str, message: str) -> str:
    changed = [name for name in RECIPE | recipe if RECIPE.get(name, ...) != recipe.get(name, ...)]
    with _saved_run(draw) as (path, _):
        result, _ = _restore(answer, path, recipe)
    evidence = f"saved {RECIPE}\n  given {recipe}"
    require(isinstance(result, ValueError), mistake, message, evidence)
    said = str(result).replace(str(path), path.name)
    message = "The error should name every setting that differs, so that one correction is enough."
    require(all(name in said for name in changed), "names_too_few", message, f"{evidence}\n  you say: {said}")
    return "refused"


@restore_run.case("a recipe with two other values")
def other_values(answer: Answer, draw: Draw) -> Any:
    message = "A checkpoint from another recipe should raise ValueError."
    return _require_refusal(answer, draw, RECIPE | {"batch": 8, "seed": 0}, "accepts_other_recipe", message)


ONE_SIDED = "A setting that only one of the two recipes has is a difference too, and needs a ValueError."


@restore_run.case("a recipe with a new setting", cause=ONE_SIDED, control=other_values, explains_crash=True)
def setting_added(answer: Answer, draw: Draw) -> Any:
    return _require_refusal(answer, draw, RECIPE | {"smoothing": 0.1}, "setting_added", ONE_SIDED)


@restore_run.case("a recipe that lacks a setting", cause=ONE_SIDED, control=other_values, explains_crash=True)
def setting_dropped(answer: Answer, draw: Draw) -> Any:
    return _require_refusal(answer, draw, {"steps": 50, "batch": 6, "seed": 3}, "setting_dropped", ONE_SIDED)


@restore_run.case("a recipe with another value, a new setting and a missing one")
def all_three_ways(answer: Answer, draw: Draw) -> Any:
    recipe = {"steps": 50, "batch": 8, "seed": 3, "smoothing": 0.1}
    return _require_refusal(answer, draw, recipe, "setting_added", ONE_SIDED)


@restore_run.case("a new setting whose value is None")
def none_added(answer: Answer, draw: Draw) -> Any:
    message = "A setting that is None differs from one that is missing, but `.get` gives None for both."
    return _require_refusal(answer, draw, RECIPE | {"smoothing": None}, "none_is_missing", message)


@restore_run.edge_case("a setting whose value is a list", control=setting_added, explains_crash=True)
def list_added(answer: Answer, draw: Draw) -> Any:
    """It goes wrong when a setting's value is a list. A list can be compared, but cannot be put in a set."""
    return _require_refusal(answer, draw, RECIPE | {"betas": [0.9, 0.95]}, "setting_added", ONE_SIDED)


@restore_run.edge_case("files that cannot be read", control=same_recipe, explains_crash=True)
def damaged_file(answer: Answer, draw: Draw) -> Any:
    """An unreadable file gives an error that is not a ValueError. `torch.load` raises many kinds, depending
    on the damage."""
    with _saved_run(draw) as (path, _):
        for content in (path.read_bytes()[:700], b"", b"not a checkpoint"):
            path.write_bytes(content)
            result, _ = _restore(answer, path, RECIPE)
            message = "An unreadable file is taken for a new run, whose first save would overwrite it."
            require(isinstance(result, ValueError), "starts_over", message)
            require(path.name in str(result), "file_not_named", "The error should name the file.")
    return "refused"


@restore_run.edge_case(
    "a file that holds only a model's state dict", control=damaged_file, explains_crash=True
)
def other_file(answer: Answer, draw: Draw) -> Any:
    """A file that lacks one of the four keys gives an error that is not a ValueError."""
    with _saved_run(draw) as (path, _):
        torch.save(new_model().state_dict(), path)
        result, _ = _restore(answer, path, RECIPE)
    message = "Some other file is taken for a new run, whose first save would overwrite it."
    require(isinstance(result, ValueError), "starts_over", message)
    return "refused"


@restore_run.edge_case("files that lack just one of the keys", control=other_file, explains_crash=True)
def one_key_missing(answer: Answer, draw: Draw) -> Any:
    """A file that lacks just one of the four keys gives an error that is not a ValueError."""
    with _saved_run(draw) as (path, _):
        whole = torch.load(path)
        for key in whole:
            torch.save({name: value for name, value in whole.items() if name != key}, path)
            result, _ = _restore(answer, path, RECIPE)
            message = f'A file that lacks "{key}" is accepted. It should raise ValueError.'
            require(isinstance(result, ValueError), "one_key_missing", message)
    return "refused"


@restore_run.case("a file that holds a list")
def not_a_dict(answer: Answer, draw: Draw) -> Any:
    message = "A file that holds no dict lacks all four keys, and should raise ValueError."
    with _saved_run(draw) as (path, _):
        torch.save([1, 2], path)
        model = new_model()
        errors = (ValueError, AttributeError, TypeError)
        result = answer.catching(errors, path, model, new_optimizer(model), RECIPE)
    require(result == "raises ValueError", "not_a_dict", message, f"yours: {result}")
    return "refused"
