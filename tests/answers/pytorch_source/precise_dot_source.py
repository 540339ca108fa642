from helpers.reference import pytorch_source as reference
from tests.answers import right, wrong

DOT = reference.precise_dot_source()


@right("precise_dot_source")
def by_contiguous_copies():
    source = DOT.replace("a.stride(0)", "1").replace("b.stride(0)", "1")
    copies = "Tensor p = torch::stable::contiguous(a), q = torch::stable::contiguous(b);\n"
    return source.replace("const float* x = a.", f"{copies}const float* x = p.").replace("y = b.", "y = q.")


@wrong("precise_dot_source", "float_products")
def converts_too_late():
    return DOT.replace("(double)x", "x")


@wrong("precise_dot_source", "strides_ignored")
def ignores_a_stride():
    return DOT.replace("b.stride(0)", "1")


@wrong("precise_dot_source", "wrong_key")
def as_a_composite():
    return DOT.replace("aten, CPU", "aten, CompositeExplicitAutograd")


@wrong("precise_dot_source", "redeclared")
def declares_it_again():
    return DOT + 'STABLE_TORCH_LIBRARY(aten, m) { m.def("dot(Tensor a, Tensor b) -> Tensor"); }'
