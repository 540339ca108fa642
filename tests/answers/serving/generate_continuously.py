from collections import deque

from tests.answers import right, wrong
from tests.answers.variants import edited


def generate(step, prompts, slots, end, max_new, refill=True, extra=0, whole=False):
    replies, batch = [[] for _ in prompts], []
    while todo := [i for i, r in enumerate(replies) if end not in r and len(r) < max_new + extra]:
        batch = todo[:slots] if refill else [i for i in batch if i in todo] or todo[:slots]
        for i, token in zip(batch[::-1], step([prompts[i] + replies[i] for i in batch[::-1]])):
            replies[i].append(token)
    return [p + r for p, r in zip(prompts, replies)] if whole else replies


right("generate_continuously")(generate)


@wrong("generate_continuously", "idle_slot")
def static_batches(*arguments):
    return generate(*arguments, refill=False)


@wrong("generate_continuously", "runs_past_limit")
def one_token_more(*arguments):
    return generate(*arguments, extra=1)


@wrong("generate_continuously", "includes_prompt")
def whole_sequences(*arguments):
    return generate(*arguments, whole=True)


@right("generate_continuously")
def generate_stateless(step, prompts, slots, end, max_new):
    seqs = [list(p) for p in prompts]
    while live := [
        s for s, p in zip(seqs, prompts) if len(s) == len(p) or (s[-1] != end and len(s) - len(p) < max_new)
    ][:slots][::-1]:
        for s, t in zip(live, step(live)):
            s.append(t)
    return [s[len(p) :] for s, p in zip(seqs, prompts)]


def original(step, prompts, slots, end, max_new):
    res = [[] for _ in prompts]
    wait = deque(range(len(prompts)))
    act = []
    while wait or act:
        while wait and len(act) < slots:
            act.append(wait.popleft())
        toks = step([prompts[i] + res[i] for i in act])
        for i, t in zip(act, toks):
            res[i].append(t)
        act = [i for i in act if res[i][-1] != end and len(res[i]) < max_new]
    return res


edited(
    "generate_continuously",
    "idle_slot",
    original,
    ("while wait and len(act) < slots:", "if wait and len(act) < slots:"),
)
edited(
    "generate_continuously", "out_of_turn", original, ("act.append(wait.popleft())", "act.append(wait.pop())")
)
edited("generate_continuously", "counts_prompt", original, ("(res[i])", "(prompts[i] + res[i])"))
edited(
    "generate_continuously",
    "end_in_prompt",
    original,
    ("res[i][-1] != end", "end not in prompts[i] + res[i]"),
)
edited(
    "generate_continuously",
    "wrong_sequence",
    original,
    ("[prompts[i] + res[i] for i in act]", "[prompts[i] for i in act]"),
)


@wrong("generate_continuously", "runs_past_end")
def generate_removeiter(step, prompts, slots, end, max_new):
    res = [[] for _ in prompts]
    wait = deque(range(len(prompts)))
    act = []
    while wait or act:
        while wait and len(act) < slots:
            act.append(wait.popleft())
        toks = step([prompts[i] + res[i] for i in act])
        for i, t in zip(act, toks):
            res[i].append(t)
        for i in act:
            if res[i][-1] == end or len(res[i]) >= max_new:
                act.remove(i)
    return res


edited(
    "generate_continuously",
    "drops_end",
    original,
    ("return res", "return [[t for t in r if t != end] for r in res]"),
)
edited(
    "generate_continuously",
    "mixed_replies",
    original,
    ("res = [[] for _ in prompts]", "res = [[]] * len(prompts)"),
)
edited(
    "generate_continuously",
    "idle_slot",
    original,
    ("step([prompts[i] + res[i] for i in act])", "[step([prompts[i] + res[i]])[0] for i in act]"),
)


@wrong("generate_continuously", "equal_prompts")
def generate_by_prompt(step, prompts, slots, end, max_new):
    replies = {tuple(prompt): [] for prompt in prompts}
    while running := [(p, r) for p, r in replies.items() if end not in r and len(r) < max_new][:slots]:
        for (_, reply), token in zip(running, step([[*prompt, *reply] for prompt, reply in running])):
            reply.append(token)
    return list(replies.values())


@right("generate_continuously")
def generate_by_keyword(step, prompts, slots, end, max_new):
    return generate_stateless(lambda batch: step(sequences=batch), prompts, slots, end, max_new)
