import copy
import gc
import pickle

import torch
import torch.nn.functional as F

from tests.answers.variants import PASSES, variants


def diary(variant, model, batches, lr):
    optimizer, entries = torch.optim.SGD(model.parameters(), lr), []
    for x, y in list(batches) if variant == "reads_ahead" else batches:
        logits = model(x)
        losses = F.cross_entropy(logits, y, reduction="none")
        optimizer.zero_grad()
        losses.mean().backward()
        optimizer.step()
        confidence, row = logits.softmax(1).amax(1).mean(), x[int(losses.argmax())]
        hardest = {
            "view": row,
            "collects": row,
            "numpy": row.cpu().numpy(),
            "half": row.half(),
            "dropped": None,
        }
        hardest |= {"contiguous": row.contiguous(), "as_list": row.tolist()}
        entry = {
            "loss": losses.detach().mean(),
            "confidence": confidence if variant == "graph" else confidence.detach(),
            "hardest": copy.deepcopy(row) if variant == "deepcopy" else hardest.get(variant, row.clone()),
        }
        if variant == "pickled":
            entry["hardest"] = pickle.loads(pickle.dumps(row))
        entries.append(entry | ({"logits": logits.detach()} if variant == "logs_more" else {}))
        if variant == "collects":
            gc.collect()
        if variant == "last_five":
            del entries[:-5]
    return entries


variants(
    "train_with_diary",
    diary,
    small_tensors=PASSES,
    view="keeps_batches",
    numpy="keeps_batches",
    reads_ahead="keeps_batches",
    graph="keeps_graph",
    collects="collects_garbage",
    last_five="cuts_diary",
    dropped="drops_field",
    half="changes_entry",
    logs_more="still_grows",
    as_list="not_a_tensor",
    contiguous="keeps_batches",
    deepcopy="large_storage",
    pickled="large_storage",
)
