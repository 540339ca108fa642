"""Does any verdict depend on the seed: python -m benchmarks.seeds [NN ...]"""

import json
import random
import sys
from collections import Counter, defaultdict
from dataclasses import replace

from benchmarks.sweep import (
    PATIENCE,
    Grader,
    Job,
    Ledger,
    Verdict,
    is_costly,
    known_answers,
    parse_arguments,
    reference_source,
)

SEEDS, SEEDS_IF_COSTLY = 5, 2
DIAGNOSED_SEEDS = 3
RIGHT_IF_COSTLY, WRONG_IF_COSTLY = 1, 2
REFERENCE = "right reference"


def jobs_for(name: str) -> list[Job]:
    """A costly check gets a seeded sample of the answers."""
    labels, costly = list(known_answers(name)), is_costly(name)
    if costly:
        random.Random(name).shuffle(labels)
        right, wrong = ([label for label in labels if label.startswith(kind)] for kind in ("right", "wrong"))
        labels = right[:RIGHT_IF_COSTLY] + wrong[:WRONG_IF_COSTLY]
    sources = {REFERENCE: reference_source(name)} | dict.fromkeys(labels, "")
    return [
        Job(name, label, source, seed, diagnosed=not costly and seed < DIAGNOSED_SEEDS)
        for seed in range(SEEDS_IF_COSTLY if costly else SEEDS)
        for label, source in sources.items()
    ]


def sweep(name: str, ledger: Ledger, grader: Grader) -> None:
    for job in jobs_for(name):
        if job.key in ledger.verdicts:
            continue
        first = ledger.verdicts.get(replace(job, seed=0).key)
        if first and first.status == "timed_out" and job.label.startswith("wrong"):
            # An endless loop is not worth the full wait at every seed.
            whole_check = ledger.verdicts[replace(job, label=REFERENCE).key].seconds
            verdict = grader.grade(replace(job, case_seconds=1 + PATIENCE * whole_check))
        elif (verdict := grader.grade(job)).status == "timed_out":
            verdict = grader.grade(job)  # The machine's load may have been to blame.
        ledger.add(job, verdict)


def is_as_labelled(job: Job, verdict: Verdict) -> bool:
    return verdict.status == "passed" if job.label.startswith("right") else verdict.refused


def report(names: list[str]) -> bool:
    """True if every verdict that was reached is the right one."""
    counts = {"cheap": Counter[str](), "costly": Counter[str]()}
    for name in names:
        verdicts, count = Ledger("seeds", name).verdicts, counts["costly" if is_costly(name) else "cheap"]
        diagnoses, errors = defaultdict(set), defaultdict(list)
        for job in jobs_for(name):
            verdict = verdicts.get(job.key)
            count["verdicts" if verdict else "not run"] += 1
            count[job.label.split()[0]] += bool(verdict) and job.seed == 0
            if verdict and not is_as_labelled(job, verdict):
                errors[job.label].append(f"seed {job.seed}: {verdict.status} {verdict.evidence}")
            elif verdict and job.diagnosed:
                diagnoses[job.label].add(str(verdict.mistake))
        for label, found in errors.items():
            print(f"verdict wavers in {name}, {label}, {len(found)} times, first at {found[0]}")
        unsteady = {label: named for label, named in diagnoses.items() if len(named) > 1}
        for label, named in unsteady.items():
            print(f"diagnosis wavers in {name}, {label}: {', '.join(sorted(named))}")
        count.update({"exercises": 1, "verdict wavers": len(errors), "diagnosis wavers": len(unsteady)})
    print(json.dumps(counts))
    return not any(count["verdict wavers"] for count in counts.values())


def main() -> None:
    arguments = parse_arguments(__doc__)
    with Grader() as grader:
        for number, name in enumerate([] if arguments.report else arguments.names, start=1):
            ledger = Ledger("seeds", name, forget=arguments.redo)
            sweep(name, ledger, grader)
            seconds = sum(verdict.seconds for verdict in ledger.verdicts.values())
            print(f"{number}/{len(arguments.names)} {name}: {seconds:.1f} s", flush=True)
    sys.exit(not report(arguments.names))


if __name__ == "__main__":
    main()
