"""From chapter 04 on, every reference says what shapes it takes and returns, and says so truly."""

import ast
import inspect

import pytest
from beartype import BeartypeConf, beartype
from jaxtyping import jaxtyped

from helpers.checks import find_exercise, unavailable
from helpers.curriculum import chapters_with_labs
from helpers.grading import Prediction
from helpers.grading.running.runner import CaseRunner

CHAPTERS = [chapter for chapter in chapters_with_labs() if chapter.number >= 4]
DTYPES = {"Float", "Float32", "Float16", "Float64", "Int", "Int64", "Int8", "UInt8", "Bool", "Shaped"}


def has_bare_tensor(annotation):
    if isinstance(annotation, ast.Subscript) and getattr(annotation.value, "id", "") in DTYPES:
        return False
    is_tensor = "Tensor" in (getattr(annotation, "id", ""), getattr(annotation, "attr", ""))
    return is_tensor or any(map(has_bare_tensor, ast.iter_child_nodes(annotation)))


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda chapter: chapter.name)
def test_no_signature_has_a_tensor_without_a_shape(chapter):
    bare = []
    for region in chapter.regions.values():
        for definition in ast.parse(region).body:
            members = definition.body if isinstance(definition, ast.ClassDef) else [definition]
            for function in (member for member in members if isinstance(member, ast.FunctionDef)):
                if any(map(has_bare_tensor, filter(None, [function.args, function.returns]))):
                    bare.append(f"{definition.name}.{function.name}")
    assert bare == []


def type_checked(function):
    return jaxtyped(typechecker=beartype(conf=BeartypeConf(is_pep484_tower=True)))(function)


def is_quick_function(exercise):
    is_function = inspect.isfunction(exercise.reference) and not isinstance(exercise, Prediction)
    return is_function and exercise.seconds < 60 and not any(case.ranks for case in exercise.cases)


AVAILABLE = [name for chapter in CHAPTERS for name in chapter.exercises if unavailable(name) is None]


@pytest.mark.parametrize("name", [name for name in AVAILABLE if is_quick_function(find_exercise(name))])
def test_the_annotations_hold_on_every_case(name):
    exercise = find_exercise(name)
    reference = exercise.reference

    # Wrapped where it runs, since jaxtyping's wrapper cannot be sent to an isolated exercise's process.
    def checked(*args, **kwargs):
        return type_checked(reference)(*args, **kwargs)

    answer = checked if exercise.isolated else type_checked(reference)
    with CaseRunner(exercise, seed=0) as runner:
        implementation = runner.implementation(answer, trusted=True)
        outcomes = {case.title: runner.run(case, implementation, []) for case in exercise.cases}
    # A rule may be broken, since beartype draws random numbers. But nothing may raise.
    assert {title: outcome.detail for title, outcome in outcomes.items() if outcome.kind == "raised"} == {}
