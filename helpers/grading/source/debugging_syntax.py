"""Which statements of a function are debugging, or only prepare what its debugging shows."""

import ast
from collections.abc import Collection, Sequence

LIBRARIES = (
    *("logging", "warnings", "pprint", "traceback", "rich", "loguru", "icecream", "tqdm"),
    *("pdb", "ipdb", "IPython", "matplotlib", "seaborn", "torch.utils.tensorboard"),
    *("helpers.pictures", "helpers.lesson_output"),
)
METHODS = ("assert", "_assert", "debug", "info", "warning", "set_trace")
STREAMS = ("sys.stdout.", "sys.stderr.")
CHANGES_STATE = {"next", "pop", "popleft", "step", "backward", "zero_grad", "wait", "load_state_dict"}
MAKES_ITS_OWN = {
    "list",
    "dict",
    "defaultdict",
    "clone",
    "zeros",
    "ones",
    "empty",
    "full",
    "zeros_like",
    "empty_like",
}
FILLS_ITS_ARGUMENT = {"all_reduce", "broadcast"}


def is_library(module: object) -> bool:
    return any(f"{module}.".startswith(f"{library}.") for library in LIBRARIES)


def is_assertion(node: ast.AST) -> bool:
    raises = isinstance(node, ast.Raise) and node.exc and _root(node.exc) == "AssertionError"
    return isinstance(node, ast.Assert) or bool(raises)


def _root(node: ast.expr) -> str | None:
    """`ax` in `ax[0].plot(x)`."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def called_name(node: ast.AST) -> str:
    """`sum` for `sum(x)`, `x.sum()` and `torch.sum(x)`, and empty for what is no call."""
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", "")


def _names(node: ast.AST, context: type[ast.expr_context]) -> list[ast.Name]:
    return [n for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, context)]


def is_progress_bar(node: ast.AST) -> bool:
    return called_name(node) in ("tqdm", "trange", "track")


def has_effects(statement: ast.AST) -> bool:
    return any(
        isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await)
        or (name := called_name(node)) in CHANGES_STATE
        or (name.endswith("_") and not name.endswith("__"))
        for node in ast.walk(statement)
    )


class Finder:
    """`tools` are the names of debugging functions and objects. `shows` are helpers that only show things."""

    def __init__(
        self, function: ast.FunctionDef | ast.Lambda, tools: set[str], shows: Collection[str] = ()
    ) -> None:
        self._function, self._tools, self._shows = function, set(tools), shows
        self._nodes = list(ast.walk(function))
        self._read = _names(function, ast.Load)
        self._own = {n.id for n in _names(function, ast.Store)}
        self._arguments = {node.arg for node in self._nodes if isinstance(node, ast.arg)}
        self._only_shown: set[str] = set()
        # An `assert` that the function itself catches is part of its logic.
        tries = (node for node in self._nodes if isinstance(node, ast.Try) and node.handlers)
        self._caught = {node for attempt in tries for step in attempt.body for node in ast.walk(step)}
        for node in self._nodes:
            if isinstance(node, ast.Import | ast.ImportFrom):
                self._tools |= _imported_tools(node)
        for node in self._nodes:
            match node:
                case ast.Assign(value=made) | ast.withitem(context_expr=made) if self._makes_a_tool(made):
                    self._tools |= {name.id for name in _names(node, ast.Store)}

    def has_any(self) -> bool:
        in_expressions = (is_progress_bar(node) or called_name(node) == "print" for node in self._nodes)
        return bool(self._outermost(self._function)) or any(in_expressions)

    def is_all_debugging(self) -> bool:
        """Apart from a result, which is dropped where the function is called as a statement."""
        assert isinstance(self._function, ast.FunctionDef)
        body = self._function.body[bool(ast.get_docstring(self._function)) :]
        work = [step for step in body if not isinstance(step, ast.Return) or has_effects(step)]
        shown = set(self.statements())
        prepares = (
            isinstance(s, ast.Assign) and isinstance(s.targets[0], ast.Name) and not has_effects(s)
            for s in work
        )
        return self.has_any() and all(
            is_local or s in shown for s, is_local in zip(work, prepares, strict=True)
        )

    def statements(self) -> list[ast.stmt]:
        outer = {n for s in self._nodes if isinstance(s, ast.Global | ast.Nonlocal) for n in s.names}
        self._only_shown = self._own & {name.id for name in self._read} - outer - self._arguments
        while True:
            found = self._outermost(self._function)
            shown = {name for statement in found for name in _names(statement, ast.Load)}
            needed = self._only_shown & {name.id for name in self._read if name not in shown}
            if not needed:
                return found + self._reuses(shown, outer)
            self._only_shown -= needed

    def _reuses(self, shown: set[ast.Name], outer: set[str]) -> list[ast.stmt]:
        """Assignments, outside any loop, after which a name that was needed is only shown."""
        found: list[ast.stmt] = []
        for step in self._function.body if isinstance(self._function, ast.FunctionDef) else []:
            match step:
                case ast.Assign(targets=[ast.Name(id=name)]) if name not in outer and not has_effects(step):
                    later = [n for n in self._read if n.id == name and n.lineno > (step.end_lineno or 0)]
                    found += [step] * (bool(later) and shown.issuperset(later))
        return found

    def _outermost(self, node: ast.AST) -> list[ast.stmt]:
        found: list[ast.stmt] = []
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.stmt) and self._is_debugging(child) and not has_effects(child):
                found.append(child)
            else:
                found += self._outermost(child)
        return found

    def _is_debugging(self, statement: ast.stmt, in_own_loop: bool = False) -> bool:
        match statement:
            case ast.Assert() | ast.Raise():
                return is_assertion(statement) and statement not in self._caught
            case ast.Import() | ast.ImportFrom():
                return len(_imported_tools(statement)) == len(statement.names)
            case ast.Expr(value=value):
                return self._only_shows(value)
            case ast.Assign(targets=[ast.Subscript() as entry]) | ast.AugAssign(target=entry):
                return self._is_scratch(_root(entry))
            case ast.Assign(targets=targets):
                return self._are_only_shown(targets)
            case ast.If() | ast.For() | ast.With():
                steps = [*statement.body, *getattr(statement, "orelse", [])]
                return all(
                    self._is_debugging(s, in_own_loop or isinstance(statement, ast.For)) for s in steps
                )
        return in_own_loop and isinstance(statement, ast.Continue | ast.Break)

    def _only_shows(self, value: ast.expr) -> bool:
        match value:
            case ast.ListComp(elt=inner) | ast.BoolOp(values=[*_, inner]) | ast.IfExp(body=inner):
                return self._only_shows(inner)
            case ast.Call(args=[item]) if called_name(value) == "append" and _root(value) not in self._tools:
                is_outside = _root(value) not in self._own | self._arguments
                is_history = is_outside and called_name(item) in ("item", "float")
                return is_history or self._is_scratch(_root(value))
            case ast.Call(args=[ast.Name(id=name), *_]) if called_name(value) in FILLS_ITS_ARGUMENT:
                return self._is_scratch(name)
            case ast.Call(func=function):
                writes = called_name(value).startswith(METHODS) or ast.unparse(function).startswith(STREAMS)
                return writes or _root(value) in self._tools or ast.unparse(function) in self._shows
        return False

    def _makes_a_tool(self, value: ast.expr) -> bool:
        if isinstance(value, ast.Call) and called_name(value) == "partial" and value.args:
            return _root(value.args[0]) in self._tools
        return _root(value.body if isinstance(value, ast.Lambda) else value) in self._tools

    def _are_only_shown(self, targets: Sequence[ast.expr]) -> bool:
        parts = [part for target in targets for part in getattr(target, "elts", [target])]
        names = {part.id if isinstance(part, ast.Name) else None for part in parts}
        unread = names - {None, *(name.id for name in self._read)}
        return bool(names - unread) and names - unread <= self._only_shown

    def _is_scratch(self, name: str | None) -> bool:
        """Only shown, and made here, so that a write to it reaches nothing that has another name."""
        values = [
            n.value for n in self._nodes if isinstance(n, ast.Assign) and ast.unparse(n.targets[0]) == name
        ]
        are_new = (
            isinstance(v, ast.Constant | ast.List | ast.Dict) or called_name(v) in MAKES_ITS_OWN
            for v in values
        )
        return name in self._only_shown and bool(values) and all(are_new)


def _imported_tools(statement: ast.Import | ast.ImportFrom) -> set[str]:
    prefix = f"{statement.module}." if isinstance(statement, ast.ImportFrom) else ""
    tools = [alias for alias in statement.names if is_library(prefix + alias.name)]
    return {alias.asname or alias.name.partition(".")[0] for alias in tools}
