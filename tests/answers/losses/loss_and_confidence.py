import torch
import torch.nn.functional as F

from tests.answers import right, wrong


@right("loss_and_confidence")
def repair_passes_logits(model, x, targets):
    logits = model(x)
    return F.cross_entropy(logits, targets), logits.detach().softmax(-1).amax(-1)


@right("loss_and_confidence")
def repair_with_nll_loss(model, x, targets):
    log_p = model(x).log_softmax(-1)
    with torch.no_grad():
        confidence = log_p.max(-1).values.exp()
    return F.nll_loss(log_p, targets), confidence


@wrong("loss_and_confidence", "log_of_softmax")
def repair_log_of_softmax(model, x, targets):
    p = model(x).softmax(-1)
    return F.nll_loss(p.log(), targets), p.detach().amax(-1)


@wrong("loss_and_confidence", "sure_and_wrong")
def repair_epsilon_before_log(model, x, targets):
    p = model(x).softmax(-1)
    return F.nll_loss((p + 1e-9).log(), targets), p.detach().amax(-1)


@wrong("loss_and_confidence", "logit_as_confidence")
def repair_confidence_is_logit(model, x, targets):
    logits = model(x)
    return F.cross_entropy(logits, targets), logits.detach().amax(-1)


@wrong("loss_and_confidence", "confidence_attached")
def repair_confidence_not_detached(model, x, targets):
    logits = model(x)
    return F.cross_entropy(logits, targets), logits.softmax(-1).amax(-1)


@wrong("loss_and_confidence", "runs_model_twice")
def repair_runs_model_twice(model, x, targets):
    return F.cross_entropy(model(x), targets), model(x).softmax(-1).detach().amax(-1)


@wrong("loss_and_confidence", "nll_of_probabilities")
def repair_nll_of_probabilities(model, x, targets):
    p = model(x).softmax(-1)
    return F.nll_loss(p, targets), p.detach().amax(-1)


@wrong("loss_and_confidence", "lone_sample")
def squeezes_the_confidence(model, x, targets):
    logits = model(x)
    return F.cross_entropy(logits, targets), logits.detach().softmax(-1).topk(1).values.squeeze()


@wrong("loss_and_confidence", "extreme_logits")
def log_of_softmax_in_float64(model, x, targets):
    probabilities = model(x).double().softmax(-1)
    return F.nll_loss(probabilities.log(), targets).float(), probabilities.detach().amax(-1).float()


@wrong("loss_and_confidence", "extreme_logits")
def shifts_only_downwards(model, x, targets):
    logits = model(x)
    weights = (logits.detach() - logits.detach().amax(-1, keepdim=True).relu()).exp()
    return F.cross_entropy(logits, targets), weights.amax(-1) / weights.sum(-1)
