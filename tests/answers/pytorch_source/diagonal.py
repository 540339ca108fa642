import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.answers import right, wrong

aten = torch.ops.aten


def diagonal(slip=""):
    class Matrix(Tensor):
        def __new__(cls, d):
            dtype = torch.float32 if slip == "wrapper_dtype" else d.dtype
            return Tensor._make_wrapper_subclass(cls, d.shape * 2, dtype=dtype)

        def __init__(self, d):
            self.d = d

        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            kwargs = {} if slip == "kwargs_dropped" else kwargs or {}
            if func == aten.t.default:
                return {"not_diagonal": args[0].d, "returns_itself": args[0]}.get(slip, cls(args[0].d))
            if func == (aten.mm if slip == "goes_dense" else aten.mm.default):
                a, b = args
                if a.size(1) != b.size(0) and slip != "sizes_unchecked":
                    raise RuntimeError("sizes")
                if type(a) is type(b):
                    return cls(a.d * b.d)
                if isinstance(a, cls):
                    return a.d * b if slip == "scales_columns" else (b.T * a.d).T
                return a * (b.d[:, None] if slip == "scales_rows" else b.d)
            written = [
                args[i] if i < len(args) else kwargs.get(argument.name)
                for i, argument in enumerate(func._schema.arguments)
                if argument.alias_info and argument.alias_info.is_write
            ]
            in_place = args[:1] if func.__name__.partition(".")[0].endswith("_") else ()
            written = {
                "write_lost": [],
                "out_write_lost": in_place,
                "named_write_lost": [*in_place, kwargs.get("out")],
                "list_write_lost": written,
                "refuses_reads": written and tree_leaves([args, kwargs]),
            }.get(slip, tree_leaves(written))
            if cls in map(type, written):
                raise (ValueError if slip == "wrong_error" else RuntimeError)("read-only")

            def dense(matrix):
                if slip == "dense_dtype":
                    return torch.eye(len(matrix.d)) * matrix.d
                return matrix.d if slip == "unwraps_to_vector" else torch.diag_embed(matrix.d)

            if slip == "in_a_list":
                return func(*(dense(arg) if isinstance(arg, cls) else arg for arg in args), **kwargs)
            kwargs = kwargs if slip == "in_kwargs" else tree_map_only(cls, dense, kwargs)
            return func(*tree_map_only(cls, dense, args), **kwargs)

    Matrix.__name__ += slip and f"_{slip}"
    return Matrix


right("Diagonal")(diagonal())
for slip in (
    *("wrapper_dtype", "kwargs_dropped", "goes_dense", "sizes_unchecked", "scales_columns", "scales_rows"),
    *("write_lost", "out_write_lost", "refuses_reads", "unwraps_to_vector", "in_a_list", "not_diagonal"),
    *("returns_itself", "named_write_lost", "list_write_lost", "wrong_error", "dense_dtype", "in_kwargs"),
):
    wrong("Diagonal", slip)(diagonal(slip))
