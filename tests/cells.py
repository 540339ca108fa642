"""Answers as a notebook makes them: from the text of cells, whose source stays readable."""

import ast
import itertools
import linecache
import sys

import nbformat
import torch

from helpers.curriculum import chapter_of
from tests.conftest import ROOT

_numbers = itertools.count()


def cells_of(folder, exercise):
    notebook = nbformat.read(ROOT / folder / chapter_of(exercise).filename, 4)
    return {cell.id: cell.source for cell in notebook.cells}


def run_cells(*sources):
    namespace = {"__name__": "__main__"}
    vars(sys.modules["__main__"])["torch"] = torch  # where Dynamo 2.11 looks for this namespace's `torch`
    for source in sources:
        filename = f"<cell {next(_numbers)}>"
        linecache.cache[filename] = (0, None, source.splitlines(keepends=True), filename)
        exec(compile(source, filename, "exec"), namespace)
    return namespace


class _Printing(ast.NodeTransformer):
    def visit_FunctionDef(self, node):
        if node.name == "__repr__" or any("triton" in ast.unparse(d) for d in node.decorator_list):
            return node
        self.generic_visit(node)
        names = [a.arg for a in [*node.args.args, *node.args.kwonlyargs] if a.arg not in ("self", "cls")]
        node.body.insert(bool(ast.get_docstring(node)), ast.parse(f"print({', '.join(names)})").body[0])
        return node

    def visit_Return(self, node):
        value = ast.unparse(node.value) if node.value else None
        return ast.parse(f"returned = {value}\nprint(f'gives {{returned}}')\nreturn returned").body


def with_prints(source):
    """Each function prints its arguments and its result."""
    return ast.unparse(_Printing().visit(ast.parse(source)))
