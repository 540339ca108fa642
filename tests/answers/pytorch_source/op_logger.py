from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.answers import right, wrong


def shapes(values):
    return [leaf.shape for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


@right("OpLogger")
class FilledInLater(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.log = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.log.append((str(func), shapes([args, kwargs]), None))
        result = func(*args, **(kwargs or {}))
        self.log[-1] = (*self.log[-1][:2], shapes(result))
        return result


@wrong("OpLogger", "keeps_tensors")
class KeepsTheLastCall(FilledInLater):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.last = args
        return super().__torch_dispatch__(func, types, args, kwargs)


@wrong("OpLogger", "error_swallowed")
class Swallows(FilledInLater):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        try:
            return super().__torch_dispatch__(func, types, args, kwargs)
        except RuntimeError:
            return None


@wrong("OpLogger", "keeps_tensors")
class KeepsTheLastResult(FilledInLater):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.last = super().__torch_dispatch__(func, types, args, kwargs)
        return self.last


@wrong("OpLogger", "runs_twice")
class CallsAgain(FilledInLater):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        super().__torch_dispatch__(func, types, args, kwargs)
        return func(*args, **(kwargs or {}))


def on_error(mistake):
    class Handles(FilledInLater):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            try:
                return super().__torch_dispatch__(func, types, args, kwargs)
            except Exception as error:
                if mistake == "error_changed":
                    raise RuntimeError(str(error)) from None
                if mistake == "keeps_tensors":
                    self.error = error
                if mistake == "other_errors" and not isinstance(error, RuntimeError):
                    self.log.pop()
                raise

    Handles.__name__ += f"_{mistake}"
    return Handles


for mistake in ("error_changed", "keeps_tensors", "other_errors"):
    wrong("OpLogger", mistake)(on_error(mistake))
