import random
from concurrent.futures import ThreadPoolExecutor, as_completed

import torch
import torch.nn.functional as F

from tests.answers import right, wrong
from tests.answers.variants import PASSES, variants


def on_shards(variant, model, load, shards, seed):
    torch.manual_seed(seed)
    optimizer, order = torch.optim.SGD(model.parameters(), lr=0.1), list(range(shards))
    if variant != "unshuffled":
        random.Random(seed).shuffle(order)

    def prepare(number):
        x, y = load(number)
        if variant == "seeds_each_shard":
            torch.manual_seed(seed + number)
        own = {"one_noise": seed, "ignores_seed": number}.get(variant, 1000 * seed + number)
        generator = None if variant == "shared_generator" else torch.Generator().manual_seed(own)
        if variant == "noise_in_place":
            return x.add_(0.1 * torch.randn(x.shape, generator=generator)), y
        return x + 0.1 * (variant != "noiseless") * torch.randn(x.shape, generator=generator), y

    with ThreadPoolExecutor({"one_thread": 1, "two_threads": 2}.get(variant, 4)) as pool:
        jobs = [pool.submit(prepare, number) for number in order]
        for job in as_completed(jobs) if variant == "first_come" else jobs:
            x, y = job.result()
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()


variants(
    "train_on_shards",
    on_shards,
    own_generators=PASSES,
    two_threads=PASSES,
    first_come="order_varies",
    shared_generator="noise_varies",
    seeds_each_shard="reseeds",
    one_thread="serial_loading",
    unshuffled="fixed_order",
    noiseless="no_noise",
    one_noise="repeats_noise",
    ignores_seed="fixed_noise",
    noise_in_place="changes_shards",
)


@wrong("train_on_shards", "order_varies")
def takes_zero_for_no_seed(model, load, shards, seed):
    if seed:
        torch.manual_seed(seed)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with ThreadPoolExecutor(4) as pool:
        for x, y in pool.map(load, torch.randperm(shards).tolist()):
            optimizer.zero_grad()
            F.cross_entropy(model(x + 0.1 * torch.randn_like(x)), y).backward()
            optimizer.step()


@right("train_on_shards")
def shards_through_forward(model, load, shards, seed):
    generator = torch.Generator().manual_seed(seed)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with ThreadPoolExecutor(4) as pool:
        for x, y in pool.map(lambda n: load(number=n), torch.randperm(shards, generator=generator).tolist()):
            optimizer.zero_grad()
            noisy = torch.normal(x.cpu(), 0.1, generator=generator).to(x.device)
            F.cross_entropy(model.forward(noisy), y).backward()
            optimizer.step()
