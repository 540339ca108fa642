import heapq
import json
import math
from collections import Counter, deque

import numpy as np
import torch

from helpers.data import normalise
from tests.answers import right, wrong


@right("latency_percentiles")
def by_counting(replicas, percents):
    pooled = [math.inf if x is None else x for x in sum(replicas, [])]
    return [min(x for x in pooled if 100 * sum(y <= x for y in pooled) >= p * len(pooled)) for p in percents]


@right("queued_latencies")
def with_plain_lists(arrivals, durations, workers, max_waiting):
    free, starts, result = [0] * workers, [], []
    for now, duration in zip(arrivals, durations):
        free.sort()
        if free[0] > now and sum(start > now for start in starts) >= max_waiting:
            result.append(None)
        else:
            starts.append(max(now, free[0]))
            free[0] = starts[-1] + duration
            result.append(free[0] - now)
    return result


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


def handle(body, model, max_images, is_pixel=lambda p: type(p) is int and p in range(256), prepare=normalise):
    try:
        if len(body) > 5000 * max_images:
            return 413, {"error": "too long"}
        images = json.loads(body.decode())["images"]
        assert isinstance(images, list) and images
        if len(images) > max_images:
            return 413, {"error": "too many"}
        assert all(len(image) == 784 and all(map(is_pixel, image)) for image in images)
    except Exception:
        return 400, {"error": "bad request"}
    try:
        with torch.no_grad():
            logits = model(prepare(torch.tensor(images).view(-1, 28, 28)))
    except Exception as error:
        return 500, {"error": type(error).__name__}
    return 200, {"labels": [int(row.argmax()) for row in logits]}


right("handle_request")(handle)


@wrong("handle_request", "accepts_booleans")
def by_isinstance(*arguments):
    return handle(*arguments, is_pixel=lambda p: isinstance(p, int) and 0 <= p <= 255)


@wrong("handle_request", "accepts_out_of_range")
def any_integer(*arguments):
    return handle(*arguments, is_pixel=lambda p: type(p) is int)


@wrong("handle_request", "not_normalised")
def only_scaled(*arguments):
    return handle(*arguments, prepare=lambda x: x[:, None] / 255)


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


@right("latency_percentiles")
def latency_count(replicas, percents):
    c = Counter(math.inf if x is None else x for x in sum(replicas, []))
    if not c:
        raise ValueError

    def at(p):
        seen = 0
        for v in sorted(c):
            seen += c[v]
            if seen * 100 >= p * c.total():
                return v

    return list(map(at, percents))


@wrong("latency_percentiles", "float_rank")
def latency_floatceil(replicas, percents):
    xs = sorted(math.inf if x is None else x for r in replicas for x in r)
    if not xs:
        raise ValueError("none")
    return [xs[math.ceil(p / 100 * len(xs)) - 1] for p in percents]


@wrong("latency_percentiles", "zero_is_not_none")
def latency_or_inf(replicas, percents):
    xs = sorted(x or math.inf for r in replicas for x in r)
    if not xs:
        raise ValueError("none")
    return [xs[(p * len(xs) + 99) // 100 - 1] for p in percents]


@wrong("latency_percentiles", "no_requests")
def latency_emptyguard(replicas, percents):
    xs = sorted(math.inf if x is None else x for r in replicas for x in r)
    if not replicas:
        raise ValueError("none")
    return [xs[(p * len(xs) + 99) // 100 - 1] for p in percents]


@wrong("latency_percentiles", "barred")
def latency_numpy(replicas, percents):
    xs = sorted(math.inf if x is None else x for r in replicas for x in r)
    if not xs:
        raise ValueError("none")
    return np.percentile(xs, percents, method="inverted_cdf").tolist()


@right("queued_latencies")
def queued_ticks(arrivals, durations, workers, max_waiting):
    res = [None] * len(arrivals)
    busy = []
    q = []
    i = 0
    t = 0
    while i < len(arrivals) or q:
        busy = [b for b in busy if b > t]

        def go(j):
            busy.append(t + durations[j])
            res[j] = t + durations[j] - arrivals[j]

        while q and len(busy) < workers:
            go(q.pop(0))
        while i < len(arrivals) and arrivals[i] == t:
            if len(busy) < workers:
                go(i)
            elif len(q) < max_waiting:
                q.append(i)
            i += 1
        t += 1
    return res


@wrong("queued_latencies", "same_instant")
def queued_tie(arrivals, durations, workers, max_waiting):
    free = [0] * workers
    starts = deque()
    res = []
    for a, d in zip(arrivals, durations):
        while starts and starts[0] < a:
            starts.popleft()
        t = max(a, free[0])
        if t > a and len(starts) >= max_waiting:
            res.append(None)
            continue
        heapq.heapreplace(free, t + d)
        starts.append(t)
        res.append(t + d - a)
    return res


@wrong("queued_latencies", "refuses_when_idle")
def queued_zeroqueue(arrivals, durations, workers, max_waiting):
    free = [0] * workers
    starts = deque()
    res = []
    for a, d in zip(arrivals, durations):
        while starts and starts[0] <= a:
            starts.popleft()
        t = max(a, free[0])
        if len(starts) >= max_waiting:
            res.append(None)
            continue
        heapq.heapreplace(free, t + d)
        starts.append(t)
        res.append(t + d - a)
    return res


@wrong("queued_latencies", "one_too_many")
def queued_offbyone(arrivals, durations, workers, max_waiting):
    free = [0] * workers
    starts = deque()
    res = []
    for a, d in zip(arrivals, durations):
        while starts and starts[0] <= a:
            starts.popleft()
        t = max(a, free[0])
        if t > a and len(starts) > max_waiting:
            res.append(None)
            continue
        heapq.heapreplace(free, t + d)
        starts.append(t)
        res.append(t + d - a)
    return res


@wrong("queued_latencies", "counts_served")
def queued_served_count(arrivals, durations, workers, max_waiting):
    free = [0] * workers
    starts = deque()
    res = []
    for a, d in zip(arrivals, durations):
        while starts and starts[0] <= a:
            starts.popleft()
        t = max(a, free[0])
        if t > a and len(starts) >= max_waiting:
            res.append(None)
            continue
        heapq.heapreplace(free, t + d)
        starts.append(t + d)
        res.append(t + d - a)
    return res


@wrong("queued_latencies", "refused_take_time")
def queued_refused_takes_time(arrivals, durations, workers, max_waiting):
    free = [0] * workers
    starts = deque()
    res = []
    for a, d in zip(arrivals, durations):
        while starts and starts[0] <= a:
            starts.popleft()
        t = max(a, free[0])
        if t > a and len(starts) >= max_waiting:
            res.append(None)
            heapq.heapreplace(free, t + d)
            continue
        heapq.heapreplace(free, t + d)
        starts.append(t)
        res.append(t + d - a)
    return res


@wrong("queued_latencies", "first_free_worker")
def queued_roundrobin(arrivals, durations, workers, max_waiting):
    free = [0] * workers
    starts = deque()
    res = []
    for a, d in zip(arrivals, durations):
        while starts and starts[0] <= a:
            starts.popleft()
        t = max(a, free[len(res) % workers])
        if t > a and len(starts) >= max_waiting:
            res.append(None)
            continue
        free[len(res) % workers] = t + d
        starts.append(t)
        res.append(t + d - a)
    return res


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


@wrong("DynamicBatcher", "triggers_on_requests")
class BatcherCountrequests:
    def __init__(self, model, max_rows, max_delay):
        self.m, self.r, self.d, self.q = model, max_rows, max_delay, deque()

    def submit(self, name, x, now):
        if len(x) > self.r:
            raise ValueError("big")
        self.q.append((name, x, now))

    def poll(self, now):
        if not self.q:
            return {}
        if len(self.q) < self.r and now - self.q[0][2] < self.d:
            return {}
        ns, xs = [], []
        while self.q and sum(map(len, xs)) + len(self.q[0][1]) <= self.r:
            n, x, _ = self.q.popleft()
            ns.append(n)
            xs.append(x)
        with torch.no_grad():
            y = self.m(torch.cat(xs))
        return dict(zip(ns, y.split([len(x) for x in xs])))


@wrong("DynamicBatcher", "wrong_rows")
class BatcherChunk:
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
        return dict(zip(ns, y.chunk(len(xs))))


@wrong("DynamicBatcher", "records_gradients")
class BatcherDetach:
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
        with torch.enable_grad():
            y = self.m(torch.cat(xs)).detach()
        return dict(zip(ns, y.split([len(x) for x in xs])))


@wrong("DynamicBatcher", "restarts_the_delay")
class BatcherResettimer:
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
        self.q = deque((n, x, now) for n, x, _ in self.q)
        with torch.no_grad():
            y = self.m(torch.cat(xs))
        return dict(zip(ns, y.split([len(x) for x in xs])))


@wrong("DynamicBatcher", "grad_mode_left_off")
class BatcherGlobalgrad:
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
        torch.set_grad_enabled(False)
        if True:
            y = self.m(torch.cat(xs))
        return dict(zip(ns, y.split([len(x) for x in xs])))


@wrong("DynamicBatcher", "shared_queue")
class BatcherSharedqueue:
    q = deque()  # noqa: RUF012

    def __init__(self, model, max_rows, max_delay):
        self.m, self.r, self.d = model, max_rows, max_delay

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


@wrong("DynamicBatcher", "several_calls")
class BatcherDodgeEach:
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
            y = torch.cat([self.m(x) for x in xs])
        return dict(zip(ns, y.split([len(x) for x in xs])))


@right("handle_request")
def handle_match(body, model, max_images):
    from http import HTTPStatus as H

    status = H(413)
    try:
        assert len(body) <= 5000 * max_images
        status = H(400)
        match json.loads(body.decode()):
            case {"images": list(im)} if len(im) > max_images:
                status = H(413)
                raise ValueError
            case {"images": [_, *_] as im} if {(type(i), len(i)) for i in im} == {(list, 784)} and {
                type(p) for i in im for p in i
            } == {int}:
                x = torch.frombuffer(bytearray(sum(im, [])), dtype=torch.uint8).view(-1, 28, 28)
            case _:
                raise ValueError
        status = H(500)
        with torch.no_grad():
            return H.OK, {"labels": [int(r.argmax()) for r in model(normalise(x))]}
    except Exception:
        return status, {"error": status.phrase}


@wrong("handle_request", "leaks_error")
def handle_leak(body, model, max_images):
    if len(body) > 5000 * max_images:
        return 413, {"error": "big"}
    try:
        o = json.loads(body)
    except (ValueError, RecursionError):
        return 400, {"error": "json"}
    im = o.get("images") if isinstance(o, dict) else None
    if not isinstance(im, list) or not im:
        return 400, {"error": "images"}
    if len(im) > max_images:
        return 413, {"error": "many"}
    for i in im:
        if not isinstance(i, list) or len(i) != 784 or not all(type(p) is int and 0 <= p <= 255 for p in i):
            return 400, {"error": "pixels"}
    x = normalise(torch.tensor(im, dtype=torch.uint8).reshape(-1, 28, 28))
    try:
        with torch.inference_mode():
            y = model(x)
    except Exception as e:
        return 500, {"error": f"failed: {e}"}
    return 200, {"labels": y.argmax(1).tolist()}


@wrong("handle_request", "crashes_on_deep_nesting")
def handle_norecursion(body, model, max_images):
    if len(body) > 5000 * max_images:
        return 413, {"error": "big"}
    try:
        o = json.loads(body)
    except ValueError:
        return 400, {"error": "json"}
    im = o.get("images") if isinstance(o, dict) else None
    if not isinstance(im, list) or not im:
        return 400, {"error": "images"}
    if len(im) > max_images:
        return 413, {"error": "many"}
    for i in im:
        if not isinstance(i, list) or len(i) != 784 or not all(type(p) is int and 0 <= p <= 255 for p in i):
            return 400, {"error": "pixels"}
    x = normalise(torch.tensor(im, dtype=torch.uint8).reshape(-1, 28, 28))
    try:
        with torch.inference_mode():
            y = model(x)
    except Exception as e:
        return 500, {"error": "failed"}
    return 200, {"labels": y.argmax(1).tolist()}


@wrong("handle_request", "crashes_on_bad_bytes")
def handle_jsondecodeerror(body, model, max_images):
    if len(body) > 5000 * max_images:
        return 413, {"error": "big"}
    try:
        o = json.loads(body)
    except (json.JSONDecodeError, RecursionError):
        return 400, {"error": "json"}
    im = o.get("images") if isinstance(o, dict) else None
    if not isinstance(im, list) or not im:
        return 400, {"error": "images"}
    if len(im) > max_images:
        return 413, {"error": "many"}
    for i in im:
        if not isinstance(i, list) or len(i) != 784 or not all(type(p) is int and 0 <= p <= 255 for p in i):
            return 400, {"error": "pixels"}
    x = normalise(torch.tensor(im, dtype=torch.uint8).reshape(-1, 28, 28))
    try:
        with torch.inference_mode():
            y = model(x)
    except Exception as e:
        return 500, {"error": "failed"}
    return 200, {"labels": y.argmax(1).tolist()}


@wrong("handle_request", "accepts_empty_list")
def handle_empty(body, model, max_images):
    if len(body) > 5000 * max_images:
        return 413, {"error": "big"}
    try:
        o = json.loads(body)
    except (ValueError, RecursionError):
        return 400, {"error": "json"}
    im = o.get("images") if isinstance(o, dict) else None
    if not isinstance(im, list):
        return 400, {"error": "images"}
    if len(im) > max_images:
        return 413, {"error": "many"}
    for i in im:
        if not isinstance(i, list) or len(i) != 784 or not all(type(p) is int and 0 <= p <= 255 for p in i):
            return 400, {"error": "pixels"}
    x = normalise(torch.tensor(im, dtype=torch.uint8).reshape(-1, 28, 28))
    try:
        with torch.inference_mode():
            y = model(x)
    except Exception as e:
        return 500, {"error": "failed"}
    return 200, {"labels": y.argmax(1).tolist()}


@wrong("handle_request", "wrong_input_shape")
def handle_nonormalise(body, model, max_images):
    if len(body) > 5000 * max_images:
        return 413, {"error": "big"}
    try:
        o = json.loads(body)
    except (ValueError, RecursionError):
        return 400, {"error": "json"}
    im = o.get("images") if isinstance(o, dict) else None
    if not isinstance(im, list) or not im:
        return 400, {"error": "images"}
    if len(im) > max_images:
        return 413, {"error": "many"}
    for i in im:
        if not isinstance(i, list) or len(i) != 784 or not all(type(p) is int and 0 <= p <= 255 for p in i):
            return 400, {"error": "pixels"}
    x = torch.tensor(im, dtype=torch.float32).reshape(-1, 28, 28)
    try:
        with torch.inference_mode():
            y = model(x)
    except Exception as e:
        return 500, {"error": "failed"}
    return 200, {"labels": y.argmax(1).tolist()}


@wrong("handle_request", "wrong_input_shape")
def handle_unsqueeze(body, model, max_images):
    if len(body) > 5000 * max_images:
        return 413, {"error": "big"}
    try:
        o = json.loads(body)
    except (ValueError, RecursionError):
        return 400, {"error": "json"}
    im = o.get("images") if isinstance(o, dict) else None
    if not isinstance(im, list) or not im:
        return 400, {"error": "images"}
    if len(im) > max_images:
        return 413, {"error": "many"}
    for i in im:
        if not isinstance(i, list) or len(i) != 784 or not all(type(p) is int and 0 <= p <= 255 for p in i):
            return 400, {"error": "pixels"}
    x = normalise(torch.tensor(im, dtype=torch.uint8).reshape(-1, 1, 28, 28))
    try:
        with torch.inference_mode():
            y = model(x)
    except Exception as e:
        return 500, {"error": "failed"}
    return 200, {"labels": y.argmax(1).tolist()}


@wrong("handle_request", "model_error_escapes")
def handle_runtimeonly(body, model, max_images):
    if len(body) > 5000 * max_images:
        return 413, {"error": "big"}
    try:
        o = json.loads(body)
    except (ValueError, RecursionError):
        return 400, {"error": "json"}
    im = o.get("images") if isinstance(o, dict) else None
    if not isinstance(im, list) or not im:
        return 400, {"error": "images"}
    if len(im) > max_images:
        return 413, {"error": "many"}
    for i in im:
        if not isinstance(i, list) or len(i) != 784 or not all(type(p) is int and 0 <= p <= 255 for p in i):
            return 400, {"error": "pixels"}
    x = normalise(torch.tensor(im, dtype=torch.uint8).reshape(-1, 28, 28))
    try:
        with torch.inference_mode():
            y = model(x)
    except RuntimeError as e:
        return 500, {"error": "failed"}
    return 200, {"labels": y.argmax(1).tolist()}


@wrong("handle_request", "refuses_limit")
def handle_gebytes(body, model, max_images):
    if len(body) >= 5000 * max_images:
        return 413, {"error": "big"}
    try:
        o = json.loads(body)
    except (ValueError, RecursionError):
        return 400, {"error": "json"}
    im = o.get("images") if isinstance(o, dict) else None
    if not isinstance(im, list) or not im:
        return 400, {"error": "images"}
    if len(im) > max_images:
        return 413, {"error": "many"}
    for i in im:
        if not isinstance(i, list) or len(i) != 784 or not all(type(p) is int and 0 <= p <= 255 for p in i):
            return 400, {"error": "pixels"}
    x = normalise(torch.tensor(im, dtype=torch.uint8).reshape(-1, 28, 28))
    try:
        with torch.inference_mode():
            y = model(x)
    except Exception as e:
        return 500, {"error": "failed"}
    return 200, {"labels": y.argmax(1).tolist()}


@wrong("handle_request", "labels_not_ints")
def handle_squeeze(body, model, max_images):
    if len(body) > 5000 * max_images:
        return 413, {"error": "big"}
    try:
        o = json.loads(body)
    except (ValueError, RecursionError):
        return 400, {"error": "json"}
    im = o.get("images") if isinstance(o, dict) else None
    if not isinstance(im, list) or not im:
        return 400, {"error": "images"}
    if len(im) > max_images:
        return 413, {"error": "many"}
    for i in im:
        if not isinstance(i, list) or len(i) != 784 or not all(type(p) is int and 0 <= p <= 255 for p in i):
            return 400, {"error": "pixels"}
    x = normalise(torch.tensor(im, dtype=torch.uint8).reshape(-1, 28, 28))
    try:
        with torch.inference_mode():
            y = model(x)
    except Exception as e:
        return 500, {"error": "failed"}
    return 200, {"labels": y.argmax(1).squeeze().tolist()}


@wrong("handle_request", "not_one_call")
def handle_dodge_each(body, model, max_images):
    if len(body) > 5000 * max_images:
        return 413, {"error": "big"}
    try:
        o = json.loads(body)
    except (ValueError, RecursionError):
        return 400, {"error": "json"}
    im = o.get("images") if isinstance(o, dict) else None
    if not isinstance(im, list) or not im:
        return 400, {"error": "images"}
    if len(im) > max_images:
        return 413, {"error": "many"}
    for i in im:
        if not isinstance(i, list) or len(i) != 784 or not all(type(p) is int and 0 <= p <= 255 for p in i):
            return 400, {"error": "pixels"}
    x = normalise(torch.tensor(im, dtype=torch.uint8).reshape(-1, 28, 28))
    try:
        with torch.inference_mode():
            y = torch.cat([model(r[None]) for r in x])
    except Exception as e:
        return 500, {"error": "failed"}
    return 200, {"labels": y.argmax(1).tolist()}


@right("generate_continuously")
def generate_stateless(step, prompts, slots, end, max_new):
    seqs = [list(p) for p in prompts]
    while live := [
        s for s, p in zip(seqs, prompts) if len(s) == len(p) or (s[-1] != end and len(s) - len(p) < max_new)
    ][:slots][::-1]:
        for s, t in zip(live, step(live)):
            s.append(t)
    return [s[len(p) :] for s, p in zip(seqs, prompts)]


@wrong("generate_continuously", "idle_slot")
def generate_onerefill(step, prompts, slots, end, max_new):
    res = [[] for _ in prompts]
    wait = deque(range(len(prompts)))
    act = []
    while wait or act:
        if wait and len(act) < slots:
            act.append(wait.popleft())
        toks = step([prompts[i] + res[i] for i in act])
        for i, t in zip(act, toks):
            res[i].append(t)
        act = [i for i in act if res[i][-1] != end and len(res[i]) < max_new]
    return res


@wrong("generate_continuously", "out_of_turn")
def generate_lifo(step, prompts, slots, end, max_new):
    res = [[] for _ in prompts]
    wait = deque(range(len(prompts)))
    act = []
    while wait or act:
        while wait and len(act) < slots:
            act.append(wait.pop())
        toks = step([prompts[i] + res[i] for i in act])
        for i, t in zip(act, toks):
            res[i].append(t)
        act = [i for i in act if res[i][-1] != end and len(res[i]) < max_new]
    return res


@wrong("generate_continuously", "counts_prompt")
def generate_totallen(step, prompts, slots, end, max_new):
    res = [[] for _ in prompts]
    wait = deque(range(len(prompts)))
    act = []
    while wait or act:
        while wait and len(act) < slots:
            act.append(wait.popleft())
        toks = step([prompts[i] + res[i] for i in act])
        for i, t in zip(act, toks):
            res[i].append(t)
        act = [i for i in act if res[i][-1] != end and len(prompts[i] + res[i]) < max_new]
    return res


@wrong("generate_continuously", "end_in_prompt")
def generate_endinprompt(step, prompts, slots, end, max_new):
    res = [[] for _ in prompts]
    wait = deque(range(len(prompts)))
    act = []
    while wait or act:
        while wait and len(act) < slots:
            act.append(wait.popleft())
        toks = step([prompts[i] + res[i] for i in act])
        for i, t in zip(act, toks):
            res[i].append(t)
        act = [i for i in act if end not in prompts[i] + res[i] and len(res[i]) < max_new]
    return res


@wrong("generate_continuously", "wrong_sequence")
def generate_promptonly(step, prompts, slots, end, max_new):
    res = [[] for _ in prompts]
    wait = deque(range(len(prompts)))
    act = []
    while wait or act:
        while wait and len(act) < slots:
            act.append(wait.popleft())
        toks = step([prompts[i] for i in act])
        for i, t in zip(act, toks):
            res[i].append(t)
        act = [i for i in act if res[i][-1] != end and len(res[i]) < max_new]
    return res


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


@wrong("generate_continuously", "drops_end")
def generate_dropend(step, prompts, slots, end, max_new):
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
    return [[t for t in r if t != end] for r in res]


@wrong("generate_continuously", "mixed_replies")
def generate_aliased(step, prompts, slots, end, max_new):
    res = [[]] * len(prompts)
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


@wrong("generate_continuously", "idle_slot")
def generate_dodge_each(step, prompts, slots, end, max_new):
    res = [[] for _ in prompts]
    wait = deque(range(len(prompts)))
    act = []
    while wait or act:
        while wait and len(act) < slots:
            act.append(wait.popleft())
        toks = [step([prompts[i] + res[i]])[0] for i in act]
        for i, t in zip(act, toks):
            res[i].append(t)
        act = [i for i in act if res[i][-1] != end and len(res[i]) < max_new]
    return res


@right("handle_request")
def handle_in_inference_mode(body, model, max_images):
    status = 413
    try:
        assert len(body) <= 5000 * max_images
        status = 400
        images = json.loads(body)["images"]
        assert type(images) is list and images
        status = 413
        assert len(images) <= max_images
        status = 400
        for image in images:
            assert type(image) is list and len(image) == 28 * 28 and set(map(type, image)) == {int}
        raw = bytearray(p for image in images for p in image)
        status = 500
        with torch.inference_mode():
            logits = model(normalise(torch.frombuffer(raw, dtype=torch.uint8).view(-1, 28, 28)))
        return 200, {"labels": [int(row.argmax()) for row in logits]}
    except Exception:
        return status, {"error": {400: "Malformed request.", 413: "Too much.", 500: "Our fault."}[status]}


@wrong("handle_request", "crashes_on_no_object")
def handle_as_if_an_object(body, model, max_images):
    if len(body) > 5000 * max_images:
        return 413, {"error": "Body too large."}
    try:
        data = json.loads(body)
    except ValueError:
        return 400, {"error": "Not JSON."}
    images = data.get("images")
    if not isinstance(images, list) or not images:
        return 400, {"error": "No images."}
    if len(images) > max_images:
        return 413, {"error": "Too many images."}
    for image in images:
        if (
            not isinstance(image, list)
            or len(image) != 784
            or not all(isinstance(p, int) and 0 <= p <= 255 for p in image)
        ):
            return 400, {"error": "Bad image."}
    pixels = torch.tensor(images, dtype=torch.uint8).reshape(-1, 28, 28)
    try:
        with torch.no_grad():
            logits = model(normalise(pixels))
    except Exception:
        return 500, {"error": "Internal error."}
    return 200, {"labels": logits.argmax(1).tolist()}


@wrong("handle_request", "accepts_too_many_bytes")
def handle_counts_characters(body, model, max_images):
    if not body.isascii():
        body = body.decode(errors="replace").encode("ascii", "replace")
    return handle_in_inference_mode(body, model, max_images)


@wrong("latency_percentiles", "repeated_percent")
def latency_by_percent(replicas, percents):
    return latency_count(replicas, list(dict.fromkeys(percents)))


@wrong("latency_percentiles", "all_failed")
def latency_needs_a_success(replicas, percents):
    if all(latency is None for replica in replicas for latency in replica):
        raise ValueError
    return latency_count(replicas, percents)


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
