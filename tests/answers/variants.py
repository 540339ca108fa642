"""Three ways to keep an answer that differs a little from another, without a copy of it."""

import inspect
import linecache
import math
import re
import sys
from functools import partial

import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

from tests.answers import RIGHT, WRONG, right, wrong

USUAL_IMPORTS = {"math": math, "np": np, "torch": torch, "nn": nn, "F": F, "dist": dist}
"""An edit may use these, which the linter would remove from its file as unused."""
PASSES = "passes"
"""In place of a mistake's id, for a right answer."""


def keep(exercise, mistake, name, answer):
    answer.__name__ = answer.__qualname__ = name
    (right(exercise) if mistake == PASSES else wrong(exercise, mistake))(answer)


def variant(exercise, mistake, base, **changes):
    """A class with these attributes replaced, or a function with these arguments fixed."""
    name = "_".join([base.__name__, *(new if isinstance(new, str) else key for key, new in changes.items())])
    if inspect.isclass(base):
        members = {key: staticmethod(new) if callable(new) else new for key, new in changes.items()}
        keep(exercise, mistake, name, type(name, (base,), members))
    else:
        keep(exercise, mistake, name, lambda *args, **kwargs: base(*args, **kwargs, **changes))


def variants(exercise, base, **mistakes):
    """One answer for each keyword, which `base` gets as its first argument."""
    for name, mistake in mistakes.items():
        keep(exercise, mistake, name, partial(base, name))


def edited(exercise, mistake, base, *replacements):
    """`base`, with each `(old, new)` replaced in its source. The checks can read the new source."""
    name = f"{base.__name__}_edit_{sum(kept[0] == exercise for kept in RIGHT + WRONG)}"
    source = re.sub(r"\A@(right|wrong)\(.*\n", "", inspect.getsource(base))
    for old, new in replacements:
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    source = source.replace(f" {base.__name__}", f" {name}", 1)
    filename, scope = f"<{exercise}, {name}>", vars(sys.modules[base.__module__])
    scope |= USUAL_IMPORTS | scope
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), scope)
    keep(exercise, mistake, name, scope[name])
