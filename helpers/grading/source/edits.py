"""Small changes to an answer's code, each of which would undo one common slip.

A message is shown only after its change has made the failing case pass, so it reports an experiment.
"""

import ast
import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from torch import Tensor

from helpers.grading.source.debugging_syntax import called_name

RETURNS_NONE = {
    *("append", "extend", "insert", "reverse", "sort", "shuffle", "update", "clear"),
    *("backward", "step", "zero_grad", "all_reduce", "all_gather", "broadcast", "reduce", "send"),
}
GIVES_ITERATOR = {
    *("zip", "map", "filter", "enumerate", "reversed", "iter", "chain", "islice", "glob", "iterdir"),
    *("parameters", "buffers", "modules", "children"),
    *("named_parameters", "named_buffers", "named_modules", "named_children"),
}
REDUCTIONS = {"sum", "mean", "amax", "amin", "logsumexp", "var", "std", "norm", "any", "all", "prod"}
TAKES_DIM = {*REDUCTIONS, "max", "min", "argmax", "softmax", "log_softmax", "cumsum", "unsqueeze", "size"}
CONFUSED = [("sum", "mean"), ("min", "max"), ("amin", "amax"), ("floor", "ceil"), ("any", "all")]
OTHER_NAME = dict([*CONFUSED, *(pair[::-1] for pair in CONFUSED)], view="reshape", empty="zeros")
OTHER_OPERATORS: dict[type, list[type]] = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.MatMult],
    ast.Div: [ast.FloorDiv, ast.Mult],
    ast.FloorDiv: [ast.Div],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
}
OTHER_BOUNDARY: dict[type, type] = {ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt}
OTHER_DIRECTION: dict[type, type] = {
    **{ast.Lt: ast.Gt, ast.Gt: ast.Lt, ast.LtE: ast.GtE, ast.GtE: ast.LtE},
    **{ast.Eq: ast.NotEq, ast.NotEq: ast.Eq},
}
LONGEST_QUOTE = 60
AS_LIST = "(lambda value: [item for item in value] if hasattr(value, '__next__') else value)"


@dataclass(frozen=True)
class Edit:
    old: ast.AST
    new: ast.AST | list[ast.stmt]
    mistake: str
    message: str
    """Follows "Line 3: ", and ends with a clause that "this case passes" completes."""
    line: int = 0


Rule = Callable[[Any], Iterator[Edit]]


def _quote(node: ast.AST) -> str:
    text = ast.unparse(node).partition("\n")[0]
    return f"`{text if len(text) <= LONGEST_QUOTE else f'{text[:LONGEST_QUOTE]} ...'}`"


def _parse(code: str) -> Any:
    tree = ast.parse(code).body[0]
    for node in ast.walk(tree):
        for position in node._attributes:
            delattr(node, position)
    return tree


def _expression(code: str) -> Any:
    return _parse(code).value


def _with(node: Any, **fields: object) -> Any:
    changed = copy.copy(node)
    vars(changed).update(fields)
    return changed


def _is_one(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and node.value == 1 and node.value is not True


def _none_is_used(node: ast.AST) -> Iterator[Edit]:
    if isinstance(node, ast.Assign | ast.Return) and node.value and called_name(node.value) in RETURNS_NONE:
        call: Any = node.value
        steps: list[ast.stmt] = [ast.Expr(call)]
        if isinstance(node, ast.Return):
            is_method = isinstance(call.func, ast.Attribute) and (
                not call.args or called_name(call) == "append"
            )
            steps.append(ast.Return(call.func.value if is_method else next(iter(call.args), None)))
        message = f"{_quote(call)} works in place, and returns no new value. As a statement of its own,"
        yield Edit(node, steps, "uses_none", message)


def _result_is_dropped(node: ast.AST) -> Iterator[Edit]:
    match node:
        case ast.Expr(
            value=ast.Call(func=ast.Attribute(value=ast.Name() | ast.Attribute() as owner)) as call
        ):
            name = called_name(call)
            if hasattr(Tensor, name) and not name.endswith("_") and name not in RETURNS_NONE:
                message = f"{_quote(call)} returns a new tensor, which is thrown away. With the result kept,"
                yield Edit(node, ast.Assign([_with(owner, ctx=ast.Store())], call), "result_dropped", message)


def _iterator_is_reused(node: ast.AST) -> Iterator[Edit]:
    advice = "is an iterator, such as a generator. It can be read only once, and is then empty. As a list,"
    if isinstance(node, ast.Assign) and (
        isinstance(node.value, ast.GeneratorExp) or called_name(node.value) in GIVES_ITERATOR
    ):
        listed = _with(node, value=ast.Call(_expression(AS_LIST), [node.value], []))
        yield Edit(node, listed, "spent_iterator", f"{_quote(node.targets[0])} {advice}")
    if isinstance(node, ast.FunctionDef):
        for name in _iterated_arguments(node):
            body = [_parse(f"{name} = {AS_LIST}({name})"), *node.body]
            yield Edit(node, _with(node, body=body), "spent_iterator", f"the argument `{name}` {advice}")


def _iterated_arguments(function: ast.FunctionDef) -> list[str]:
    looped: list[ast.AST] = [n.iter for n in ast.walk(function) if isinstance(n, ast.For | ast.comprehension)]
    looped += [n for n in ast.walk(function) if called_name(n) in ("list", "sum", "max", "sorted", "tuple")]
    names = {n.id for loop in looped for n in ast.walk(loop) if isinstance(n, ast.Name)}
    return [argument.arg for argument in function.args.args if argument.arg in names - {"self"}]


def _mask_of_integers(node: ast.AST) -> Iterator[Edit]:
    if (
        isinstance(node, ast.Call)
        and isinstance(node.func, ast.Attribute)
        and node.func.attr in ("int", "long")
    ):
        message = f"{_quote(node)} holds integers, and as an index they are positions, not a mask. As bools,"
        yield Edit(node.func, _with(node.func, attr="bool"), "mask_not_bool", message)


def _object_is_repeated(node: ast.AST) -> Iterator[Edit]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        for items, count in ((node.left, node.right), (node.right, node.left)):
            if isinstance(items, ast.List) and not all(isinstance(i, ast.Constant) for i in items.elts):
                fresh = ast.unparse(items)
                if all(isinstance(item, ast.Name) for item in items.elts):
                    fresh = f"__import__('copy').deepcopy({fresh})"
                message = (
                    f"{_quote(node)} repeats one and the same object, so a change to one entry shows in all. "
                    "With a new object for each entry,"
                )
                separate = f"[_item for _ in range({ast.unparse(count)}) for _item in {fresh}]"
                yield Edit(node, _expression(separate), "repeated_object", message)


def _regroupings(node: ast.AST) -> Iterator[ast.expr]:
    match node:
        case ast.BinOp(ast.BinOp(a, first, b), second, c):
            # A product in an exponent could ask for more digits than the machine can hold.
            if not (isinstance(first, ast.Pow | ast.LShift) and isinstance(second, ast.Mult | ast.Pow)):
                yield ast.BinOp(a, first, ast.BinOp(b, second, c))
        case ast.BinOp(ast.UnaryOp(sign, a), operator, b):
            yield ast.UnaryOp(sign, ast.BinOp(a, operator, b))
        case ast.UnaryOp(sign, ast.BinOp(a, operator, b)):
            yield ast.BinOp(ast.UnaryOp(sign, a), operator, b)
        case ast.Compare(a, [left, right], [ast.BinOp(b, ast.BitAnd() | ast.BitOr() as joint, c), d]):
            yield ast.BinOp(ast.Compare(a, [left], [b]), joint, ast.Compare(c, [right], [d]))
        case ast.Compare(a, [test], [ast.BinOp(b, ast.BitAnd() | ast.BitOr() as joint, c)]):
            yield ast.BinOp(ast.Compare(a, [test], [b]), joint, c)
        case ast.Compare(ast.BinOp(a, ast.BitAnd() | ast.BitOr() as joint, b), [test], [c]):
            yield ast.BinOp(a, joint, ast.Compare(b, [test], [c]))
        case ast.Compare(ast.UnaryOp(ast.Invert() as sign, a), [test], [b]):
            yield ast.UnaryOp(sign, ast.Compare(a, [test], [b]))
        case ast.IfExp(test, ast.BinOp(a, operator, b), c):
            yield ast.BinOp(a, operator, ast.IfExp(test, b, c))
    match node:
        case ast.BinOp(a, first, ast.BinOp(b, second, c) as product):
            yield ast.BinOp(ast.BinOp(a, first, b), second, c)
            if isinstance(b, ast.BinOp):  # x - mean / deviation * weight
                yield _joined_at_the_left(a, first, product)
            if isinstance(a, ast.BinOp):  # y * p + 1 - y * q
                yield ast.BinOp(a.left, a.op, _joined_at_the_left(a.right, first, product))
        case ast.BinOp(a, operator, ast.Call(func=ast.Attribute(value=b) as method) as call):
            yield _with(call, func=_with(method, value=ast.BinOp(a, operator, b)))


def _joined_at_the_left(a: ast.expr, operator: ast.operator, chain: ast.expr) -> ast.expr:
    if isinstance(chain, ast.BinOp) and isinstance(chain.op, ast.Mult | ast.Div):
        return ast.BinOp(_joined_at_the_left(a, operator, chain.left), chain.op, chain.right)
    return ast.BinOp(a, operator, chain)


def _precedence(node: ast.AST) -> Iterator[Edit]:
    for regrouped in _regroupings(node):
        message = f"mind operator precedence in {_quote(node)}. With parentheses that group it differently,"
        yield Edit(node, regrouped, "operator_precedence", message)


def _without_one(node: ast.AST) -> ast.expr | None:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub) and _is_one(node.right):
        return node.left
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and _is_one(node.left):
        return node.right
    return None


def _needless_one(node: ast.AST) -> Iterator[Edit]:
    if plain := _without_one(node):
        yield Edit(node, plain, "off_by_one", f"{_quote(node)} is off by one. Without the 1,")
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div) and (below := _without_one(node.right)):
        top = node.left
        above = _without_one(top)
        if isinstance(top, ast.BinOp) and isinstance(top.op, ast.Mult) and (inner := _without_one(top.right)):
            above = _with(top, right=inner)
        if above:
            message = f"{_quote(node)} is off by one, above and below the fraction bar. Without each 1,"
            yield Edit(node, ast.BinOp(above, ast.Div(), below), "off_by_one", message)


def _boundary(node: ast.AST) -> Iterator[Edit]:
    if isinstance(node, ast.Compare):
        for i, test in enumerate(node.ops):
            if other := OTHER_BOUNDARY.get(type(test)):
                changed = _with(node, ops=[*node.ops[:i], other(), *node.ops[i + 1 :]])
                message = (
                    f"{_quote(node)} goes the wrong way when its sides are equal. With that one case changed,"
                )
                yield Edit(node, changed, "off_by_one", message)


def _missing_one(node: ast.AST) -> Iterator[Edit]:
    counts: list[ast.expr | None] = []
    if isinstance(node, ast.Call) and called_name(node) in ("range", "arange"):
        counts = list(node.args[:2])
    elif isinstance(node, ast.Slice):
        counts = [node.lower, node.upper]
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod):
        top = node.left
        counts = [
            top.right if isinstance(top, ast.BinOp) and isinstance(top.op, ast.Mult) else top,
            node.right,
        ]
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
        counts = [node.right]
    for count in counts:
        if count and not isinstance(count, ast.Starred):
            for operator, word in ((ast.Add(), "larger"), (ast.Sub(), "smaller")):
                message = f"{_quote(count)} is off by one. With it one {word},"
                yield Edit(count, ast.BinOp(count, operator, ast.Constant(1)), "off_by_one", message)


def _dimension(node: ast.AST) -> Iterator[Edit]:
    if not isinstance(node, ast.Call):
        return
    name, keywords = called_name(node), {keyword.arg: keyword.value for keyword in node.keywords}
    dims = [keywords[key] for key in ("dim", "axis") if key in keywords]
    dims += [a for a in node.args if name in TAKES_DIM and ast.unparse(a).lstrip("-").isdigit()]
    if name in REDUCTIONS | {"max", "min"} and (dims or node.args) and "keepdim" not in keywords:
        kept = _with(node, keywords=[*node.keywords, ast.keyword("keepdim", ast.Constant(True))])
        message = (
            f"{_quote(node)} drops the dimension that it reduces, which upsets broadcasting. With `keepdim`,"
        )
        yield Edit(node, kept, "no_keepdim", message)
    message = f"{_quote(node)} works along the wrong dimension. Along another one,"
    for dim in dims:
        others = (other for other in (0, 1, -1, -2) if str(other) != ast.unparse(dim))
        yield from (Edit(dim, ast.Constant(other), "wrong_dim", message) for other in others)
    if name in REDUCTIONS and isinstance(node.func, ast.Attribute) and not node.args and not dims:
        message = f"{_quote(node)} reduces the whole tensor. Along one dimension only,"
        yield from (Edit(node, _with(node, args=[ast.Constant(d)]), "wrong_dim", message) for d in (0, -1))


def _operator(node: ast.AST) -> Iterator[Edit]:
    if isinstance(node, ast.BinOp | ast.AugAssign | ast.BoolOp):
        for other in OTHER_OPERATORS.get(type(node.op), []):
            message = f"{_quote(node)} has the wrong operator. With another one,"
            yield Edit(node, _with(node, op=other()), "wrong_operator", message)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub | ast.Div | ast.MatMult):
        message = f"the two sides of {_quote(node)} are in the wrong order. With them swapped,"
        yield Edit(node, _with(node, left=node.right, right=node.left), "swapped_operands", message)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor) and ast.unparse(node.right) == "2":
        message = f"the `^` in {_quote(node)} is an exclusive or. As a power, `**`,"
        yield Edit(node, _with(node, op=ast.Pow()), "wrong_operator", message)
    if isinstance(node, ast.UnaryOp) and not isinstance(node.operand, ast.Constant):
        message = f"{_quote(node)} is the opposite of what is needed. Without the negation,"
        yield Edit(node, node.operand, "wrong_operator", message)
    if (
        isinstance(node, ast.Compare)
        and len(node.ops) == 1
        and (test := OTHER_DIRECTION.get(type(node.ops[0])))
    ):
        message = f"{_quote(node)} is the wrong way round. With the comparison reversed,"
        yield Edit(node, _with(node, ops=[test()]), "wrong_operator", message)


def _function(node: ast.AST) -> Iterator[Edit]:
    if isinstance(node, ast.Call) and (other := OTHER_NAME.get(name := called_name(node))):
        field = "attr" if isinstance(node.func, ast.Attribute) else "id"
        message = f"`{name}` is the wrong function in {_quote(node)}. With `{other}`,"
        yield Edit(node.func, _with(node.func, **{field: other}), "wrong_function", message)


def _indentation(node: ast.AST) -> Iterator[Edit]:
    if isinstance(node, ast.For | ast.While) and len(node.body) > 1:
        *rest, last = node.body
        message = f"{_quote(last)} is inside the loop. Moved out, to run once after it,"
        yield Edit(node, [_with(node, body=rest), last], "indentation", message, last.lineno)
    body = getattr(node, "body", None)
    if isinstance(body, list):
        for i, (loop, after) in enumerate(pairwise(body)):
            if isinstance(loop, ast.For) and not isinstance(after, ast.Return):
                moved = [*body[:i], _with(loop, body=[*loop.body, after]), *body[i + 2 :]]
                message = f"{_quote(after)} runs only once, after the loop. Indented into the loop,"
                yield Edit(node, _with(node, body=moved), "indentation", message, after.lineno)


OF_PYTHON: list[Rule] = [
    _none_is_used,
    _iterator_is_reused,
    _object_is_repeated,
    _result_is_dropped,
    _mask_of_integers,
]
"""Slips that can look like anything, and whose repair never makes a tensor larger."""
OF_GROUPING: list[Rule] = [_precedence]
OF_ONE_TOKEN: list[Rule] = [
    *(_needless_one, _boundary, _precedence, _dimension),
    *(_function, _operator, _missing_one, _indentation),
]
