import torch
import torch.nn.functional as F
from torch import fx

from tests.answers import right, wrong


@right("gelu_backend")
def gelu_by_editing_nodes(graph_module, example_inputs):
    for node in graph_module.graph.nodes:
        if node.target in (torch.relu, F.relu) or (node.op == "call_method" and node.target == "relu"):
            node.op, node.target, node.args, node.kwargs = "call_function", F.gelu, node.args[:1], {}
    graph_module.recompile()
    return graph_module.forward


@right("gelu_backend")
def gelu_by_interpreting(graph_module, example_inputs):
    class Swap(fx.Interpreter):
        def call_function(self, target, args, kwargs):
            return F.gelu(args[0]) if target in (torch.relu, F.relu) else target(*args, **kwargs)

        def call_method(self, target, args, kwargs):
            return F.gelu(args[0]) if target == "relu" else super().call_method(target, args, kwargs)

    return lambda *args: Swap(graph_module).run(*args)


@wrong("gelu_backend", "keeps_arguments")
def gelu_keeps_inplace_keyword(graph_module, example_inputs):
    for node in graph_module.graph.nodes:
        if node.target in (torch.relu, F.relu, "relu"):
            node.op, node.target = "call_function", F.gelu
    graph_module.recompile()
    return graph_module.forward


@wrong("gelu_backend", "misses_function")
def gelu_forgets_to_recompile(graph_module, example_inputs):
    for node in graph_module.graph.nodes:
        if node.target in (torch.relu, F.relu, "relu"):
            node.op, node.target, node.args, node.kwargs = "call_function", F.gelu, node.args[:1], {}
    return graph_module.forward


@wrong("gelu_backend", "matches_by_name")
def gelu_matches_by_substring(graph_module, example_inputs):
    for node in graph_module.graph.nodes:
        if node.op.startswith("call") and "relu" in str(node.target):
            node.op, node.target, node.args, node.kwargs = "call_function", F.gelu, node.args[:1], {}
    graph_module.recompile()
    return graph_module.forward


@wrong("gelu_backend", "misses_method")
def gelu_leaves_op_as_method(graph_module, example_inputs):
    for node in graph_module.graph.nodes:
        if node.target in (torch.relu, F.relu, "relu"):
            node.target, node.args, node.kwargs = F.gelu, node.args[:1], {}
    graph_module.recompile()
    return graph_module.forward
