from collections import defaultdict

from tests.answers import right, wrong
from tests.answers.variants import PASSES, variant


def costly(events, count=3, bug=None):
    keys = {"start": lambda e: e[1], "short_first": lambda e: e[1:], "unsorted": lambda e: 0}
    key = keys.get(bug, lambda e: (e[1], -e[2]))
    if bug == "mutates":
        events.sort(key=key)
    own, stack = defaultdict(float), []
    for name, start, end in sorted(events, key=key):
        while stack and (stack[-1][1] < start if bug == "touch" else stack[-1][1] <= start):
            stack.pop()
            if bug == "pop_once":
                break
        own[name] = end - start + (0 if bug == "overwrite" else own[name])
        for parent, _ in {"total": [], "all": stack}.get(bug, stack[-1:]):
            own[parent] -= end - start
        stack.append((name, end))
    ranked = sorted(own.items(), key=lambda p: p[1], reverse=bug != "ascending")
    ranked = ranked[: 3 if bug == "three" else count]
    return [n for n, _ in ranked] if bug == "names" else ranked


variant("costliest_ops", PASSES, costly)


@right("costliest_ops")
def ops_slices(events, count=3):
    cuts, own = sorted({t for _, *span in events for t in span}), {n: 0.0 for n, _, _ in events}
    for a, b in zip(cuts, cuts[1:]):
        if over := [(e - s, n) for n, s, e in events if s <= a and b <= e]:
            own[min(over)[1]] += b - a
    return sorted(own.items(), key=lambda p: -p[1])[:count]


@right("costliest_ops")
def ops_parents(events, count=3):
    own = defaultdict(float)
    for n, s, e in events:
        own[n] += e - s
        if over := [(b - a, m) for m, a, b in events if a <= s and e <= b and (a, b) != (s, e)]:
            own[min(over)[1]] -= e - s
    return sorted(own.items(), key=lambda p: -p[1])[:count]


for bug, mistake in {
    "start": "shared_edges",  # Sorts by start only.
    "short_first": "shared_edges",  # On equal starts the child comes first.
    "unsorted": "any_order",  # Assumes sorted input.
    "touch": "back_to_back",  # Takes a touching neighbour for a child.
    "pop_once": "three_levels",  # if instead of while.
    "overwrite": "repeated",  # Does not add up by name.
    "total": "total_time",  # Total time.
    "all": "all_descendants",  # Subtracts grandchildren too.
    "ascending": "cheapest_first",  # Cheapest first.
    "three": "other_counts",  # Ignores count.
    "names": "wrong_type",  # Returns names only.
}.items():
    variant("costliest_ops", mistake, costly, bug=bug)
# The lab only forbids changing tensors.
variant("costliest_ops", PASSES, costly, bug="mutates")


@wrong("costliest_ops", "fractions")
def costliest_counts_whole_ticks(events, count=3):
    owners = {}
    for name, start, end in sorted(events, key=lambda event: event[1] - event[2]):
        owners.update(dict.fromkeys(range(int(start), int(end)), name))
    times = {name: float(list(owners.values()).count(name)) for name, _, _ in events}
    return sorted(times.items(), key=lambda entry: -entry[1])[:count]


@wrong("costliest_ops", "other_counts")
def zero_means_all(events, count=3):
    self_time = defaultdict(float)
    enclosing = []
    for name, start, end in sorted(events, key=lambda event: (event[1], -event[2])):
        while enclosing and enclosing[-1][1] <= start:
            enclosing.pop()
        self_time[name] += end - start
        if enclosing:
            self_time[enclosing[-1][0]] -= end - start
        enclosing.append((name, end))
    return sorted(self_time.items(), key=lambda entry: entry[1], reverse=True)[: count or None]


@wrong("costliest_ops", "shared_edges")
def ties_by_name(events, count=3):
    self_time = defaultdict(float)
    enclosing = []
    for name, start, end in sorted(events, key=lambda event: (event[1], event[0])):
        while enclosing and enclosing[-1][1] <= start:
            enclosing.pop()
        self_time[name] += end - start
        if enclosing:
            self_time[enclosing[-1][0]] -= end - start
        enclosing.append((name, end))
    return sorted(self_time.items(), key=lambda entry: entry[1], reverse=True)[:count]
