"""The two exercises in C++. A wrong formula is recognised by its numbers, which saves building a twin."""

from collections.abc import Mapping

import torch
from torch import Tensor

from helpers.checks.custom_ops.monitor import Kernel, Report
from helpers.grading import Answer, Draw, Exercise, require
from helpers.reference import custom_ops as reference

INPUT, OUTPUT, NUMBER = "const float*", "float*", "int64_t"
GATE = {"gate": INPUT, "up": INPUT, "out": OUTPUT, "n": NUMBER}
COLUMNS = {"x": INPUT, "out": OUTPUT} | dict.fromkeys(
    ["rows", "columns", "row_stride", "column_stride"], NUMBER
)
LANES, TOO_FEW_TO_SPLIT = 8, 200


def _suspect(answer: Answer, out: Tensor, slips: Mapping[str, tuple[Tensor, str]]) -> None:
    for mistake, (values, message) in slips.items():
        if torch.allclose(out, values, rtol=1e-4, atol=1e-5):
            answer.suspect(mistake, message)


def _require_threads(report: Report, advice: str) -> None:
    if report.threaded_reads >= 0.75 * report.reads:
        return
    require(report.longest_range, "serial", "The values are right, but one thread computes them all.")
    message = f"`parallel_for` does not split a range that is no longer than its grain. {advice}"
    evidence = f"range {report.longest_range}, grain {report.grain}"
    require(
        report.threaded_reads or report.longest_range > max(report.grain, 1),
        "grain_too_large",
        message,
        evidence,
    )
    require(False, "serial", "Much of your input is read outside `parallel_for`, by one thread.")


gate_source = Exercise(
    reference.gate_source,
    needs=["compiler"],
    isolated=True,
    seconds=20,
    hints=[
        "Take one step at a time, and check after each: first the threads, with the loop as it is, and then "
        "the vectors.",
        "A thread gets `begin` and `end`, which can be any numbers. A `Vec` at `i` touches `i` to "
        "`i + Vec::size() - 1`, and all of those must lie before `end`.",
        "In the body of `parallel_for`, start `i` at `begin`. One loop steps by `Vec::size()` while a whole "
        "vector fits: two loads, a `maximum`, two products and a store. The old loop finishes what is left.",
    ],
)


@gate_source.skeleton
def scalar_gate() -> str:
    return r"""
    void squared_gate(const float* gate, const float* up, float* out, int64_t n) {
      for (int64_t i = 0; i < n; i++) {
        float open = std::max(gate[i], 0.0f);
        out[i] = open * open * up[i];
      }
    }
    """


def _gate(answer: Answer, draw: Draw, n: int) -> dict[str, Tensor]:
    kernel = Kernel(answer(), "squared_gate", GATE)
    # Signs in a fixed pattern, so that a slip on either side of zero shows in every vector and tail.
    gate, up = (draw(n).abs() + 0.1) * torch.where(torch.arange(n) % 3 == 1, -1, 1), draw(n)
    out, report = kernel.run([gate, up], n, n)
    unwritten = out.isnan().nonzero().flatten().tolist()
    if unwritten:
        runs = 1 + int((torch.tensor(unwritten).diff() > 1).sum())
        evidence = f"{len(unwritten)} of {n} elements, from out[{unwritten[0]}]"
        message = "The last few elements of a range, too few to fill a vector, are never written."
        is_tail = n % LANES and runs <= 3 and len(unwritten) < LANES * runs
        require(not is_tail, "missed_tail", message, evidence)
        require(False, "unwritten", "Part of `out` is never written, or is written with NaN.", evidence)
    right, opened = gate.relu().square() * up, gate.relu()
    slips = {
        "no_relu": (gate.square() * up, "A negative gate should give 0, and yours is squared like the rest."),
        "not_squared": (opened * up, "The gate is not squared."),
        "no_up": (opened.square(), "The result is never multiplied by `up`."),
        "squares_up": ((opened * up).square(), "`up` is squared too. Only the gate should be."),
        "swapped": (up.relu().square() * gate, "`gate` and `up` have changed places."),
        "minimum": (gate.clamp(max=0).square() * up, "You keep the negative gates, and not the positive."),
    }
    _suspect(answer, out, slips)
    wrong = (~torch.isclose(out, right, rtol=1e-4, atol=1e-5)).nonzero().flatten()
    if len(wrong) and LANES < n < 100 and n % LANES and wrong[0] >= n - n % LANES:
        answer.suspect("wrong_tail", "The whole vectors are right, but the tail computes something else.")
    message = (
        "You wake several threads for a handful of elements, which costs more than it saves. Raise the grain."
    )
    require(n != TOO_FEW_TO_SPLIT or not report.threaded_reads, "grain_too_small", message)
    if n > 1000 and not len(wrong):
        _require_threads(report, "Use a smaller one.")
        message = "The values are right, but the inputs are read one float at a time. Load them as `Vec`s."
        require(report.vector_reads >= 0.9 * report.reads, "not_vectorised", message)
    return {"out": out}


@gate_source.case("compiling")
def gate_compiles(answer: Answer, draw: Draw) -> int:
    Kernel(answer(), "squared_gate", GATE)
    return 0


@gate_source.case("48 elements")
def whole_vectors(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _gate(answer, draw, 48)


@gate_source.case("29 elements")
def with_a_tail(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _gate(answer, draw, 29)


@gate_source.case("3 elements")
def less_than_a_vector(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _gate(answer, draw, 3)


@gate_source.case("0 elements")
def nothing(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _gate(answer, draw, 0)


@gate_source.case("100,003 elements")
def many_elements(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _gate(answer, draw, 100_003)


@gate_source.case(f"{TOO_FEW_TO_SPLIT} elements")
def few_elements(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _gate(answer, draw, TOO_FEW_TO_SPLIT)


column_squares_source = Exercise(
    reference.column_squares_source,
    needs=["compiler"],
    isolated=True,
    seconds=20,
    hints=[
        "Get it right with two plain loops first. Chapter 01 says where element (i, j) lies in the storage.",
        "Many elements add into one `out[j]`. Divide the work so that all of those belong to one thread.",
        "Run `parallel_for` over the columns. For each of a thread's columns, start a sum at zero, add the "
        "squares of all rows, and store it. One column is `rows` elements of work, so the grain is small.",
    ],
)


@column_squares_source.skeleton
def empty_body() -> str:
    return r"""
    void column_squares(const float* x, float* out, int64_t rows, int64_t columns,
                        int64_t row_stride, int64_t column_stride) {
      // Your code goes here.
    }
    """


def _columns(answer: Answer, x: Tensor) -> dict[str, Tensor]:
    kernel = Kernel(answer(), "column_squares", COLUMNS)
    out, report = kernel.run([x], x.shape[1], *x.shape, *x.stride())
    message = (
        "Part of `out` still holds the NaN that it came with. Either it is never written, or you add to it "
        "without setting it to zero first."
    )
    require(not out.isnan().any(), "unwritten", message, f"{int(out.isnan().sum())} of {len(out)} elements")
    right = x.square().sum(0)
    if x.numel():
        slips = {
            "not_squared": (x.sum(0), "You add up the values, and not their squares."),
            "squares_the_sum": (x.sum(0).square(), "You square the sum. Add up the squares."),
            "sum_not_reset": (right.cumsum(0), "Each column's sum starts from that of the column before."),
            "last_row_only": (
                x[-1].square(),
                "Only the last row counts. The squares of all the rows have to be added up.",
            ),
            "skips_a_row": (x[1:].square().sum(0), "The first row is left out."),
            "truncates": (
                x.square().floor().sum(0),
                "The fractions of the squares are lost, as they are in a sum that is an integer.",
            ),
        }
        _suspect(answer, out, slips)
    if x.numel() > 1000 and torch.allclose(out, right, rtol=1e-4):
        _require_threads(report, "The grain counts steps of the range, and a step here is many elements.")
    return {"out": out}


@column_squares_source.case("compiling")
def columns_compile(answer: Answer, draw: Draw) -> int:
    Kernel(answer(), "column_squares", COLUMNS)
    return 0


@column_squares_source.case("a contiguous 3 × 5 matrix, with strides (5, 1)")
def contiguous(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _columns(answer, draw(3, 5))


@column_squares_source.case(
    "the first 5 columns of a 3 × 7 matrix, with strides (7, 1)",
    cause="A contiguous matrix works, but one with gaps between its rows does not. `row_stride` says how "
    "far apart the rows are.",
    control=contiguous,
)
def ignores_row_stride(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _columns(answer, draw(3, 7)[:, :5])


@column_squares_source.case(
    "a transposed matrix, 3 × 11 with strides (1, 3)",
    cause="It works when `column_stride` is 1, but not for a transposed matrix. Element (i, j) is i row "
    "strides and j column strides from the first.",
    control=ignores_row_stride,
)
def ignores_column_stride(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _columns(answer, draw(11, 3).T)


@column_squares_source.case("one row expanded to 4 × 3, with strides (0, 2)")
def expanded(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _columns(answer, draw(6)[::2].expand(4, 3))


@column_squares_source.case("a 0 × 3 matrix")
def no_rows(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _columns(answer, draw(0, 3))


@column_squares_source.case("a contiguous 301 × 401 matrix", tolerance=1e-4)
def large(answer: Answer, draw: Draw) -> dict[str, Tensor]:
    return _columns(answer, draw(301, 401))
