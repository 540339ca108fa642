"""The other end of `compile_for_gpu`: reads jobs from a file, and writes their outcome over them."""

import linecache
import pickle
import re
import sys
import textwrap
from importlib import import_module
from pathlib import Path
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompilationError, make_backend
from triton.runtime.jit import create_function_from_signature

from helpers.kernels.portable import Compiled, Definition, Job

H100 = GPUTarget("cuda", 90, 32)
OBSCURE = {
    r"Input shapes should have .* K >= (\d+)": r"pad the axis that `tl.dot` sums over to \1 or more.",
    r"We use SCF": "a loop may not hold a `return`.",
    r"Cannot access global variable (\w+)": r"`\1` is global, but neither `@triton.jit` nor `tl.constexpr`.",
}


def rebuilt(definition: Definition, built: dict[int, Any]) -> Any:
    if id(definition) not in built:
        scope: dict[str, Any] = {name: import_module(module) for name, module in definition.modules.items()}
        scope |= {"__name__": "kernels", **definition.values}
        filename = f"<{definition.name} {id(definition)}>"
        text = "\n" * (definition.first_line - 1) + definition.source
        linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
        exec(compile(text, filename, "exec"), scope)
        built[id(definition)] = triton.jit(scope[definition.name])
        scope |= {name: rebuilt(function, built) for name, function in definition.functions.items()}
    return built[id(definition)]


def compiled(job: Job, front_end_only: bool) -> Compiled:
    """The steps of `JITFunction.run` that come before the driver."""
    kernel, backend = rebuilt(job.kernel, {}), make_backend(H100)
    given = {k: rebuilt(v, {}) if isinstance(v, Definition) else v for k, v in job.arguments.items()}
    bind = create_function_from_signature(kernel.signature, kernel.params, backend)
    options, *specialisation = kernel._pack_args(backend, job.options, *bind(**given, **job.options))
    source = ASTSource(kernel, *specialisation)
    if not front_end_only:
        result = triton.compile(source, target=H100, options=vars(options))
        stages = {stage: code for stage, code in result.asm.items() if stage != "source"}
        return Compiled(stages, result.metadata.shared)
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    functions, modules = backend.get_codegen_implementation(options), backend.get_module_map()
    return Compiled({"ttir": str(source.make_ir(H100, options, functions, modules, context))}, 0)


def complaint(error: BaseException) -> str:
    """The innermost reason, after the line of the kernel that led to it."""
    where = ""
    if isinstance(error, CompilationError) and error.src and hasattr(error.node, "lineno"):
        where = f"At `{error.src.splitlines()[error.node.lineno - 1].strip()}`: "
    while error.__cause__:
        error = error.__cause__
    reason = str(getattr(error, "error_message", None) or error).strip().split("\n\n")[0]
    for pattern, plainly in OBSCURE.items():
        if found := re.search(pattern, reason):
            return where + found.expand(plainly)
    return where + textwrap.shorten(reason, 400)


def main(job_file: Path) -> None:
    jobs, front_end_only = pickle.loads(job_file.read_bytes())
    outcome: list[Compiled] | str
    try:
        outcome = [compiled(job, front_end_only) for job in jobs]
    except (triton.TritonError, RuntimeError, AssertionError) as error:
        outcome = complaint(error)
    job_file.write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
