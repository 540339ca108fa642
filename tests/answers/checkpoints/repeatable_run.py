import random

import numpy as np
import torch
import torch.nn.functional as F

from tests.answers import wrong
from tests.answers.variants import PASSES, edited, variant


# ---- repeatable_run
def run(build_model, sentences, labels, seed, bug=""):
    words = {word for sentence in sentences for word in sentence}
    if bug == "private":
        words = dict.fromkeys(word for sentence in sentences for word in sentence)
    elif bug != "set":
        words = sorted(words, key=len if bug == "len" else str.lower if bug == "lower" else None)
    vocabulary = {word: number for number, word in enumerate(words, start=1)}
    if bug != "late":
        torch.manual_seed(0 if bug == "torch0" else seed)
    model = build_model(len(vocabulary) + 1)
    if bug == "late":
        torch.manual_seed(seed)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    if bug not in ("python", "private"):
        random.seed(0 if bug == "order0" else seed)
    shuffle = np.random.default_rng([seed, 1]).shuffle if bug == "private" else random.shuffle
    hider = np.random.default_rng({"hider": None, "hider0": 0}.get(bug, seed))
    order = list(range(len(sentences)))
    for _ in range(3):
        if bug == "reseed":
            hider = np.random.default_rng(seed)
        shuffle(order)
        for i in order:
            tokens = [0 if hider.random() < 0.2 else vocabulary[word] for word in sentences[i]]
            optimizer.zero_grad()
            F.cross_entropy(model(torch.tensor([tokens])), labels[i : i + 1]).backward()
            optimizer.step()
    return model


variant("repeatable_run", PASSES, run, bug="")
variant("repeatable_run", PASSES, run, bug="private")
for bug, mistake in {
    "set": "word_numbers",  # The set is not sorted.
    "len": "word_numbers",  # Sorted by length, so ties keep the set's order.
    # Sorted ignoring case, so 'The' and 'the' keep the set's order.
    "lower": "word_numbers",
    "late": "initial_weights",  # torch is seeded after the model is built.
    "python": "order",  # Python's generator is not seeded.
    "hider": "hidden_words",  # default_rng has no seed.
    "hider0": "ignores_seed",  # The hider's seed is constant.
    "order0": "ignores_seed",  # The order's seed is constant.
    "torch0": "ignores_seed",  # The weights' seed is constant.
    "reseed": "same_words_hidden",  # The hider is seeded anew in each epoch.
}.items():
    variant("repeatable_run", mistake, run, bug=bug)


@wrong("repeatable_run", "wrong_labels")
def labels_not_shuffled(build_model, sentences, labels, seed):
    words = sorted({word for sentence in sentences for word in sentence})
    vocabulary = {word: number for number, word in enumerate(words, start=1)}
    torch.manual_seed(seed)
    model = build_model(len(vocabulary) + 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    hider, shuffler = (np.random.default_rng(seed), random.Random(seed))
    order = list(range(len(sentences)))
    for _ in range(3):
        shuffler.shuffle(order)
        for place, i in enumerate(order):
            tokens = [0 if hider.random() < 0.2 else vocabulary[word] for word in sentences[i]]
            optimizer.zero_grad()
            F.cross_entropy(model(torch.tensor([tokens])), labels[place : place + 1]).backward()
            optimizer.step()
    return model


edited(
    "repeatable_run",
    "not_in_train_mode",
    labels_not_shuffled,
    ("(len(vocabulary) + 1)", "(len(vocabulary) + 1).eval()"),
    ("for place, i in enumerate(order):", "for i in order:"),
    ("place : place", "i : i"),
)
