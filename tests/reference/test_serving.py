import json
import math

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from helpers.data import load_cnn, load_fashion_mnist, normalise
from helpers.reference.serving import (
    DynamicBatcher,
    generate_continuously,
    handle_request,
    latency_percentiles,
    queued_latencies,
)


@given(st.lists(st.lists(st.none() | st.floats(0, 99), min_size=1), min_size=1), st.integers(1, 100))
def test_a_percentile_is_the_least_latency_that_enough_requests_meet(replicas, percent):
    pooled = [math.inf if x is None else x for replica in replicas for x in replica]
    enough = [x for x in pooled if 100 * sum(y <= x for y in pooled) >= percent * len(pooled)]
    assert latency_percentiles(replicas, [percent]) == [min(enough)]


def test_the_percentiles_are_those_of_the_lesson():
    values = np.random.default_rng(0).exponential(size=300)
    expected = np.percentile(values, [50, 95, 99], method="inverted_cdf").tolist()
    assert latency_percentiles([values.tolist()], [50, 95, 99]) == expected


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 9))), st.integers(1, 3), st.integers(0, 3))
def test_the_queue_agrees_with_a_ticking_clock(requests, workers, max_waiting):
    arrivals, durations = np.cumsum([gap for gap, _ in requests]).tolist(), [d for _, d in requests]
    expected, serving, queue = [None] * len(requests), [], []

    def take(now):
        while queue and len(serving) < workers:
            i = queue.pop(0)
            serving.append(now + durations[i])
            expected[i] = now + durations[i] - arrivals[i]

    for now in range(12 * len(requests) + 1):
        serving[:] = [end for end in serving if end > now]
        take(now)
        for i in (i for i, arrival in enumerate(arrivals) if arrival == now):
            queue.append(i)
            take(now)
            del queue[max_waiting:]
    assert queued_latencies(arrivals, durations, workers, max_waiting) == expected


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 4)), max_size=20), st.integers(0, 6))
def test_the_batcher_answers_everyone_once_in_order_and_in_time(requests, max_delay):
    inputs = {str(i): (now, torch.randn(rows, 2)) for i, (now, rows) in enumerate(sorted(requests))}
    batcher, answered = DynamicBatcher(torch.neg, 4, max_delay), []
    for now in range(50):
        for name, (arrival, x) in inputs.items():
            if arrival == now:
                batcher.submit(name, x, now)
        while outputs := batcher.poll(now):
            assert sum(map(len, outputs.values())) <= 4
            for name, output in outputs.items():
                assert now <= inputs[name][0] + max_delay and torch.equal(output, -inputs[name][1])
            answered += outputs
    assert answered == list(inputs)


def test_the_handler_gives_the_cnns_own_labels():
    cnn, images = load_cnn(), load_fashion_mnist(sample=True).test_images[:8]
    body = json.dumps({"images": images.flatten(1).tolist()}).encode()
    assert handle_request(body, cnn, 8) == (200, {"labels": cnn(normalise(images)).argmax(1).tolist()})


JSON = st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists)


@given(st.binary() | JSON.map(lambda value: json.dumps({"images": value}).encode()))
def test_the_handler_blames_rubbish_on_the_client(body):
    assert handle_request(body, None, 2)[0] in (400, 413)


@given(st.lists(st.lists(st.integers(0, 6), min_size=1)), st.integers(1, 4), st.integers(1, 6))
def test_continuous_batching_gives_what_each_prompt_gets_alone(prompts, slots, max_new):
    def following(sequence):
        return (sum(sequence) + len(sequence)) % 5

    def alone(prompt):
        reply = []
        while len(reply) < max_new and 0 not in reply:
            reply.append(following(prompt + reply))
        return reply

    replies = generate_continuously(lambda batch: list(map(following, batch)), prompts, slots, 0, max_new)
    assert replies == list(map(alone, prompts))
