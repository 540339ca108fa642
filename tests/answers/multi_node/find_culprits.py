from collections import Counter

from tests.answers import right, wrong


@right("find_culprits")
def by_counter(records):
    numbers = sorted({e["collective_seq_id"] for r in records for e in r})
    for n in numbers:
        if any(r and r[0]["collective_seq_id"] > n for r in records):
            continue
        did = [
            str([(e["profiling_name"], e["input_sizes"]) for e in r if e["collective_seq_id"] == n])
            for r in records
        ]
        if len(set(did)) > 1:
            return n, [rank for rank, call in enumerate(did) if call != Counter(did).most_common(1)[0][0]]


def culprits(
    records, sizes=True, drop=True, ended=True, ref0=False, tiehigh=False, index=False, skip_absent=False
):
    t = [
        {
            i + 1 if index else e["collective_seq_id"]: (
                e["profiling_name"],
                str(e["input_sizes"]) if sizes else 0,
            )
            for i, e in enumerate(r)
        }
        for r in records
    ]
    if not any(t):
        return None
    lo = (max if drop else min)(min(x) for x in t if x)
    hi = (max if ended else min)(max(x) for x in t if x)
    for n in range(lo, hi + 1):
        c = [x.get(n) for x in t]
        cc = [k for k in c if k] if skip_absent else c
        best = c[0] if ref0 else Counter(cc[::-1] if tiehigh else cc).most_common(1)[0][0]
        bad = [r for r, k in enumerate(c) if k != best]
        if bad:
            return (n, bad)


@right("find_culprits")
def find_counter(records):
    return culprits(records)


@right("find_culprits")
def find_groups(records):
    for n in sorted({e["collective_seq_id"] for r in records for e in r}):
        if any(r and r[0]["collective_seq_id"] > n for r in records):
            continue
        c = [
            [(e["profiling_name"], e["input_sizes"]) for e in r if e["collective_seq_id"] == n]
            for r in records
        ]
        b = max(c, key=c.count)
        if c.count(b) < len(c):
            return (n, [i for i, k in enumerate(c) if k != b])


@wrong("find_culprits", "ignores_sizes")
def find_names_only(records):
    return culprits(records, sizes=False)


@wrong("find_culprits", "dropped_entries")
def find_judges_dropped(records):
    return culprits(records, drop=False)


@wrong("find_culprits", "short_record")
def find_shortest(records):
    return culprits(records, ended=False)


@wrong("find_culprits", "trusts_rank_zero")
def find_rank0(records):
    return culprits(records, ref0=True)


@wrong("find_culprits", "tie")
def find_tie(records):
    return culprits(records, tiehigh=True)


@wrong("find_culprits")
def find_index(records):
    return culprits(records, index=True)


@wrong("find_culprits", "extra_call")
def find_absent_never_majority(records):
    return culprits(records, skip_absent=True)


@wrong("find_culprits", "dropped_entries")
def judges_among_those_who_remember(records):
    calls = [{e["collective_seq_id"]: (e["profiling_name"], e["input_sizes"]) for e in r} for r in records]
    for number in sorted(set().union(*calls)):
        did = {rank: made.get(number) for rank, made in enumerate(calls) if min(made, default=0) <= number}
        usual = max(did.values(), key=list(did.values()).count)
        if culprits := [rank for rank, call in did.items() if call != usual]:
            return number, culprits
    return None


def search_with(records, sizes=lambda sizes: sizes, order=sorted, usual=lambda did: max(did, key=did.count)):
    calls = [
        {e["collective_seq_id"]: (e["profiling_name"], sizes(e["input_sizes"])) for e in r} for r in records
    ]
    for number in range(max(min(c, default=1) for c in calls), max(max(c, default=0) for c in calls) + 1):
        did = [made.get(number) for made in calls]
        if ranks := {rank for rank, call in enumerate(did) if call != usual(did)}:
            return number, order(ranks)
    return None


@wrong("find_culprits", "several_inputs")
def first_input_only(records):
    return search_with(records, sizes=lambda sizes: sizes[:1])


@wrong("find_culprits", "many_ranks")
def in_the_order_of_a_set(records):
    return search_with(records, order=list)


@wrong("find_culprits", "tie_with_no_call")
def a_call_wins_a_tie(records):
    return search_with(records, usual=lambda did: max(did, key=lambda c: (did.count(c), c is not None)))
