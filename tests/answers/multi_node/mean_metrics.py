import torch
import torch.distributed as dist

from tests.answers import right, wrong
from tests.answers.multi_node.collectives import gathered, reduced


@right("mean_metrics")
def one_table(metrics):
    names = sorted(set().union(*gathered(list(metrics))))
    table = torch.tensor([[metrics.get(name, 0.0), name in metrics] for name in names])
    dist.all_reduce(table, async_op=True).wait()
    return {name: (total / count).item() for name, (total, count) in zip(names, table)}


@right("mean_metrics")
def mean_tensors(metrics):
    ns = sorted(set().union(*gathered(list(metrics))))
    return {n: reduced(float(metrics.get(n, 0))) / reduced(int(n in metrics)) for n in ns}


@wrong("mean_metrics", "set_order")
def mean_set_order(metrics):
    return {
        n: reduced(float(metrics.get(n, 0))) / reduced(int(n in metrics))
        for n in set().union(*gathered(list(metrics)))
    }


@wrong("mean_metrics", "calls_depend_on_names")
def mean_int_default(metrics):
    return {
        n: reduced(metrics.get(n, 0)) / reduced(int(n in metrics))
        for n in sorted(set().union(*gathered(list(metrics))))
    }


@wrong("mean_metrics", "changed_input")
def mean_mutates(metrics):
    metrics.update(mean_tensors(metrics))
    return metrics
