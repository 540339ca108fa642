"""What an answer does with the knowledge of whether there is a GPU. The practice device is not one."""

import ast
import re
from collections.abc import Iterator

import torch

from helpers.device.name import is_cpu
from helpers.grading.source.debugging import debugging_in, is_skipped
from helpers.grading.source.learner_code import definitions_of, functions_of, names_in, values_used_by

ABOUT_GPUS = {"cuda", "is_cuda", "get_device", "mps", "is_mps", "accelerator", "choose_device"}
HOUSEKEEPING = re.compile(r"torch\.(cuda|mps|accelerator)\.")
PLACES_NO_TENSOR = {"autocast", "GradScaler", "pin_memory", "non_blocking"}


def picks_a_device(answer: object) -> bool:
    """As with `device = "cuda" if ... else "cpu"`. What it then calls the CPU would be the GPU, given one."""
    in_a_global = any(isinstance(v, str | torch.device) and is_cpu(v) for v in values_used_by(answer))
    return in_a_global or any(map(_is_choice, _nodes(answer)))


def notebook_picks_a_device(answer: object) -> bool:
    variables = (item for function in functions_of(answer) for item in function.__globals__.items())
    return any("dev" in name.lower() and is_cpu(value) for name, value in variables)


def takes_another_path_on_a_gpu(answer: object) -> bool:
    functions = functions_of(answer)
    if len(functions) > sum(len(definition.functions) for definition in definitions_of(answer)):
        return any(names_in(function.__code__) & ABOUT_GPUS for function in functions)
    compares_its_pick = picks_a_device(answer)
    return any(
        getattr(node, "attr", None) in ABOUT_GPUS
        or (isinstance(node, ast.Constant) and str(node.value).partition(":")[0] in ("cuda", "mps"))
        or (compares_its_pick and isinstance(node, ast.Compare) and "'cpu'" in ast.unparse(node))
        for node in _nodes(answer)
    )


def _nodes(answer: object) -> Iterator[ast.AST]:
    """Of a choice of device only its top, and nothing of debugging, or of code that can place no tensor."""
    plain = debugging_in(answer).skipped
    waiting: list[ast.AST] = [
        function
        for each in definitions_of(answer)
        for function in each.own_functions(plain.get(each.place, each.tree))
    ]
    while waiting:
        if not (is_skipped(node := waiting.pop()) or _places_no_tensor(node)):
            yield node
            waiting += [] if _is_choice(node) else ast.iter_child_nodes(node)


def _places_no_tensor(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Call(function)) if HOUSEKEEPING.match(ast.unparse(function)):
            return True
        case ast.If(_, body, []):
            return all(map(_places_no_tensor, body))
        case ast.Call(ast.Attribute(attr=name) | ast.Name(name)) | ast.keyword(name):
            return name in PLACES_NO_TENSOR
    return False


def _is_choice(node: ast.AST) -> bool:
    match node:
        case ast.IfExp(_, one, other):
            return _names_a_device(one) and _names_a_device(other)
        case ast.Call(ast.Attribute(attr="choose_device") | ast.Name("choose_device")):
            return True
    return False


def _names_a_device(node: ast.expr) -> bool:
    literal = re.fullmatch(r"(torch\.device\()?'(cpu|cuda|mps)(:\d+)?'\)?", ast.unparse(node))
    return bool(literal) or _is_choice(node)
