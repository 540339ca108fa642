import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.fsdp import fully_shard

from helpers.gpt import GPT
from tests.answers import right, wrong


def empty_gpt(config, mesh, units, **options):
    with torch.device("meta"):
        model = GPT(**config)
    for unit in units(model):
        fully_shard(unit, mesh=mesh, **options)
    return model.to_empty(device="cpu")


def loaded(model, folder):
    dcp.load(state := model.state_dict(), checkpoint_id=folder)
    model.load_state_dict(state)
    return model


@right("load_sharded_gpt")
def with_more_units(config, folder, mesh):
    return loaded(empty_gpt(config, mesh, lambda model: [model.tokens, *model.blocks, model]), folder)


@wrong("load_sharded_gpt", "gathers_too_much")
def never_reshards(config, folder, mesh):
    model = empty_gpt(config, mesh, lambda model: [*model.blocks, model], reshard_after_forward=False)
    return loaded(model, folder)


@wrong("load_sharded_gpt", "not_sharded")
def forgets_the_root(config, folder, mesh):
    return loaded(empty_gpt(config, mesh, lambda model: model.blocks), folder)


@wrong("load_sharded_gpt", "not_loaded")
def never_loads(config, folder, mesh):
    return empty_gpt(config, mesh, lambda model: [*model.blocks, model])
