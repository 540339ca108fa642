import math

from helpers.grading import Answer, Draw, Exercise
from helpers.reference import resource_accounting as reference

run_mfu = Exercise(
    reference.run_mfu,
    hints=[
        "MFU is the FLOPs that the model needed, over the FLOPs that the hardware could have done meanwhile.",
        "Two arguments are never used. And if one step stalls for an hour, should the figure hardly move?",
        "Look at four things: the FLOPs per parameter and token, the peak of all the devices together, what "
        "sparsity does to a data sheet, and total tokens over total seconds.",
    ],
)


@run_mfu.starter
def _broken_mfu(
    parameters: float, steps: list[tuple[int, float]], devices: int, sheet_tflops: float, sparse: bool
) -> float:
    peak = sheet_tflops * 1e12
    tokens_per_second = sum(tokens / seconds for tokens, seconds in steps) / len(steps)
    return 2 * parameters * tokens_per_second / peak


@run_mfu.case("one step on one device")
def one_step(answer: Answer, draw: Draw) -> None:
    answer(1.3e9, [(8192, 0.47)], devices=1, sheet_tflops=312.0, sparse=False)


@run_mfu.case(
    "eight devices",
    cause="One device is right, and eight are not. "
    "The tokens are those of all devices, so the peak must be too.",
    control=one_step,
)
def several_devices(answer: Answer, draw: Draw) -> None:
    answer(1.3e9, [(65_536, 0.53)], devices=8, sheet_tflops=312.0, sparse=False)


@run_mfu.case(
    "a data sheet that assumes sparsity",
    cause="A sparse figure goes wrong. The dense peak, which MFU is measured against, is half of it.",
    control=one_step,
)
def sparse_sheet(answer: Answer, draw: Draw) -> None:
    answer(1.3e9, [(8192, 0.47)], devices=1, sheet_tflops=624.0, sparse=True)


@run_mfu.case(
    "a step that stalls",
    cause="Steps of unequal duration go wrong. "
    "Every second of the run counts the same, so a slow step weighs more.",
    control=one_step,
)
def stalled_step(answer: Answer, draw: Draw) -> None:
    answer(1.3e9, [(8192, 0.47), (8192, 3.1), (8192, 0.44)], devices=1, sheet_tflops=312.0, sparse=False)


@run_mfu.case(
    "steps with different numbers of tokens",
    cause="Steps of unequal size go wrong. The run's tokens are those of all its steps, added up.",
    control=stalled_step,
)
def unequal_steps(answer: Answer, draw: Draw) -> None:
    answer(1.3e9, [(8192, 0.47), (5000, 0.39), (700, 0.2)], devices=1, sheet_tflops=312.0, sparse=False)


@run_mfu.case("all of these at once")
def whole_run(answer: Answer, draw: Draw) -> None:
    answer(7e9, [(500_000, 3.1), (420_000, 9.4)], devices=16, sheet_tflops=1979.0, sparse=True)


@run_mfu.slips(
    forward_flops="Your figure is a third of the truth, as if a step were a forward pass alone.",
    four_flops="Your figure is two thirds of the truth. Backward costs twice as much as forward.",
    always_halves="With a dense figure, your result is twice the truth. The data sheet's figure is halved "
    "only if `sparse` is true.",
    floors_peak="You halve the data sheet's figure with `//`, which drops a half.",
    percent="You return a percentage. Return a fraction, from 0 to 1.",
)
def _slipped_mfu(
    slip: str,
    parameters: float,
    steps: list[tuple[int, float]],
    devices: int,
    sheet_tflops: float,
    sparse: bool,
) -> float:
    factor = {"forward_flops": 1 / 3, "four_flops": 2 / 3, "percent": 100}.get(slip, 1)
    if slip == "floors_peak" and sparse:
        sheet_tflops -= sheet_tflops % 2
    sparse = sparse or slip == "always_halves"
    tokens, seconds = (sum(column) for column in zip(*steps, strict=True))
    return factor * 6 * parameters * tokens / (seconds * devices * sheet_tflops * (5e11 if sparse else 1e12))


devices_needed = Exercise(
    reference.devices_needed,
    hints=[
        "There are two separate demands. How many devices would each need alone?",
        "How many useful FLOPs does one device do before the deadline? How many bytes does the state take?",
        "Divide the run's FLOPs by one device's, and the state's bytes by one device's. Take whichever asks "
        "for more, and round in the direction that still meets it.",
    ],
)


@devices_needed.case("a deadline, with memory to spare")
def deadline(answer: Answer, draw: Draw) -> None:
    answer(parameters=7e9, tokens=2e12, days=21, peak=312e12, mfu=0.45, memory=80e9)
    answer(parameters=3e9, tokens=1e12, days=9.5, peak=989.5e12, mfu=0.35, memory=80e9)


@devices_needed.case(
    "a short run of a large model",
    cause="The deadline is handled, but not a run where memory is the limit. The state takes 16 bytes a "
    "parameter, and a part of a device is a whole one.",
    control=deadline,
)
def memory_limit(answer: Answer, draw: Draw) -> None:
    answer(parameters=71e9, tokens=1e8, days=30, peak=312e12, mfu=0.45, memory=40e9)


@devices_needed.case(
    "a state that fills its devices exactly",
    cause="It goes wrong when the state fills its devices exactly. That needs no further device.",
    control=memory_limit,
)
def exact_fit(answer: Answer, draw: Draw) -> None:
    answer(parameters=40e9, tokens=1e8, days=30, peak=312e12, mfu=0.5, memory=80e9)


@devices_needed.case(
    "a run that ends exactly at its deadline",
    cause="It goes wrong when a whole number of devices takes exactly `days`. That needs no further device.",
    control=deadline,
)
def exact_deadline(answer: Answer, draw: Draw) -> None:
    answer(parameters=2.0**30, tokens=86_400 * 2.0**20, days=1, peak=3 * 2.0**46, mfu=0.5, memory=80e9)


@devices_needed.case(
    "a run that needs millions of devices",
    cause="Small runs are right, and a huge one is not. At this size, even a slightly inexact constant, "
    "or rounding before the last step, changes the result.",
    control=deadline,
)
def huge_run(answer: Answer, draw: Draw) -> None:
    answer(parameters=2e12, tokens=6e13, days=17, peak=312e12, mfu=0.45, memory=80e9)


@devices_needed.case(
    "a tiny run",
    cause="Larger runs are right, but not one that needs a small part of one device. That still takes a "
    "whole one.",
    control=memory_limit,
)
def tiny_run(answer: Answer, draw: Draw) -> None:
    answer(parameters=1e6, tokens=1e7, days=1, peak=65e12, mfu=0.2, memory=16e9)


@devices_needed.slips(
    rounds_down="You round down, so the run misses its deadline or does not fit.",
    rounds_to_nearest="You round to the nearest number, which is sometimes too few.",
    ignores_mfu="You count on the full peak. A device delivers only the fraction `mfu` of it.",
    inference_flops="You allow for a third of the FLOPs, which is the forward pass alone.",
    hours="You ask for 24 times too many devices, as if `days` were hours. A day has 86,400 seconds.",
    adds_demands="You add the two demands. The same devices both compute and hold the state.",
    adds_rounded_demands="You add the two numbers of devices. The same devices compute and hold the state.",
    smaller_demand="You meet only the smaller of the two demands. Both have to be met.",
    weights_only="You allow 4 bytes a parameter. Training also keeps a gradient and AdamW's two averages.",
    one_day="You ask for enough devices to finish in one day, whatever `days` is.",
    multiplies_by_mfu="You ask for too few devices, by a factor of `mfu` squared. A lower `mfu` needs "
    "more devices.",
)
def _slipped_devices(
    slip: str, parameters: float, tokens: float, days: float, peak: float, mfu: float, memory: float
) -> int:
    factor = {
        "ignores_mfu": mfu,
        "inference_flops": 1 / 3,
        "hours": 24,
        "one_day": days,
        "multiplies_by_mfu": mfu**2,
    }.get(slip, 1)
    for_time = factor * 6 * parameters * tokens / (peak * mfu * days * 86_400)
    for_memory = (4 if slip == "weights_only" else 16) * parameters / memory
    needed = {
        "adds_demands": for_time + for_memory,
        "adds_rounded_demands": math.ceil(for_time) + math.ceil(for_memory),
        "smaller_demand": min(for_time, for_memory),
    }.get(slip, max(for_time, for_memory))
    if slip in ("rounds_down", "rounds_to_nearest"):
        return int(needed) if slip == "rounds_down" else round(needed)
    return math.ceil(needed)
