import copy


def eval_copy(model):
    return copy.deepcopy(model).eval()
