import torch
from torch.export import Dim, export

from tests.answers import right
from tests.answers.export.model_copies import eval_copy
from tests.answers.variants import variant


@right("export_pte")
def to_pte(model, image, max_batch, path, prepare=eval_copy, rows=None, layout=torch.Tensor.contiguous):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge

    example = layout(torch.cat([image] * (rows or max_batch)))
    program = export(prepare(model), (example,), dynamic_shapes=[{0: Dim("n", max=max_batch)}])
    with open(path, "wb") as file:
        to_edge(program).to_backend(XnnpackPartitioner()).to_executorch().write_to_file(file)


variant("export_pte", "example_of_one", to_pte, rows=1)
variant("export_pte", "small_example", to_pte, rows=2)
variant("export_pte", "channels_last_example", to_pte, layout=torch.clone)
