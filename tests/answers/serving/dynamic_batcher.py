import math
from collections import deque

import torch

from tests.answers import right, wrong
from tests.answers.variants import edited


@right("DynamicBatcher")
class WithOffsets:
    def __init__(self, model, max_rows, max_delay):
        self.model, self.max_rows, self.max_delay, self.waiting = model, max_rows, max_delay, {}

    def submit(self, name, x, now):
        if x.shape[0] > self.max_rows:
            raise ValueError(name)
        self.waiting[name] = (x, now + self.max_delay)

    @torch.no_grad()
    def poll(self, now):
        rows, spans = 0, {}
        for name, (x, _) in self.waiting.items():
            rows += len(x)
            if rows <= self.max_rows:
                spans[name] = slice(rows - len(x), rows)
        if rows < self.max_rows and all(now < deadline for _, deadline in self.waiting.values()):
            return {}
        output = self.model(torch.vstack([self.waiting.pop(name)[0] for name in spans]))
        return {name: output[span] for name, span in spans.items()}


@right("DynamicBatcher")
class BatcherRows:
    def __init__(self, model, max_rows, max_delay):
        self.m, self.r, self.d, self.rows, self.when = model, max_rows, max_delay, [], {}

    def submit(self, name, x, now):
        if x.shape[0] > self.r:
            raise ValueError
        self.rows += [(name, r) for r in x.clone()]
        self.when[name] = now

    @torch.inference_mode()
    def poll(self, now):
        if len(self.rows) < self.r and not any(now >= t + self.d for t in self.when.values()):
            return {}
        take = self.rows[: self.r]
        if len(self.rows) > self.r:
            take = [p for p in take if p[0] != self.rows[self.r][0]]
        del self.rows[: len(take)]
        y = self.m(torch.stack([r for _, r in take]))
        res = {n: y[[i for i, p in enumerate(take) if p[0] == n]] for n, _ in take}
        for n in res:
            del self.when[n]
        return res


class Original:
    def __init__(self, model, max_rows, max_delay):
        self.m, self.r, self.d, self.q = model, max_rows, max_delay, deque()

    def submit(self, name, x, now):
        if len(x) > self.r:
            raise ValueError("big")
        self.q.append((name, x, now))

    def poll(self, now):
        if not self.q:
            return {}
        if sum(len(x) for _, x, _ in self.q) < self.r and now - self.q[0][2] < self.d:
            return {}
        ns, xs = [], []
        while self.q and sum(map(len, xs)) + len(self.q[0][1]) <= self.r:
            n, x, _ = self.q.popleft()
            ns.append(n)
            xs.append(x)
        with torch.no_grad():
            y = self.m(torch.cat(xs))
        return dict(zip(ns, y.split([len(x) for x in xs])))


edited(
    "DynamicBatcher", "triggers_on_requests", Original, ("sum(len(x) for _, x, _ in self.q)", "len(self.q)")
)
edited("DynamicBatcher", "wrong_rows", Original, ("y.split([len(x) for x in xs])", "y.chunk(len(xs))"))
edited(
    "DynamicBatcher",
    "records_gradients",
    Original,
    ("with torch.no_grad():", "with torch.enable_grad():"),
    ("y = self.m(torch.cat(xs))", "y = self.m(torch.cat(xs)).detach()"),
)
edited(
    "DynamicBatcher",
    "restarts_the_delay",
    Original,
    ("xs.append(x)", "xs.append(x)\n        self.q = deque((n, x, now) for n, x, _ in self.q)"),
)
edited(
    "DynamicBatcher",
    "grad_mode_left_off",
    Original,
    ("with torch.no_grad():", "torch.set_grad_enabled(False)\n        if True:"),
)


@wrong("DynamicBatcher", "shared_queue")
class BatcherSharedqueue(Original):
    q = deque()  # noqa: RUF012

    def __init__(self, model, max_rows, max_delay):
        self.m, self.r, self.d = model, max_rows, max_delay


edited(
    "DynamicBatcher",
    "several_calls",
    Original,
    ("self.m(torch.cat(xs))", "torch.cat([self.m(x) for x in xs])"),
)


class ListBatcher:
    def __init__(self, model, max_rows, max_delay):
        self.model, self.max_rows, self.max_delay, self.queue = model, max_rows, max_delay, []

    def submit(self, name, x, now):
        if len(x) > self.max_rows:
            raise ValueError
        self.queue.append((now, name, x))

    def room(self, is_late):
        return self.max_rows

    @torch.no_grad()
    def poll(self, now):
        is_late = self.queue and now - self.queue[0][0] >= self.max_delay
        if not is_late and sum(len(x) for *_, x in self.queue) < self.max_rows:
            return {}
        batch, room = {}, self.room(is_late)
        while self.queue and len(self.queue[0][2]) <= room:
            _, name, batch[name] = self.queue.pop(0)
            room -= len(batch[name])
        return dict(zip(batch, self.model(torch.cat([*batch.values()])).split([*map(len, batch.values())])))


@wrong("DynamicBatcher", "overdue_backlog")
class FlushesWhenLate(ListBatcher):
    def room(self, is_late):
        return math.inf if is_late else self.max_rows


@wrong("DynamicBatcher", "same_instant")
class SortsByTimeAndName(ListBatcher):
    def submit(self, name, x, now):
        super().submit(name, x, now)
        self.queue.sort()


@wrong("DynamicBatcher", "refusal_while_waiting")
class EmptiesOnRefusal(ListBatcher):
    def submit(self, name, x, now):
        if len(x) > self.max_rows:
            self.queue.clear()
        super().submit(name, x, now)
