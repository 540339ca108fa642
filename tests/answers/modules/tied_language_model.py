import torch
import torch.nn.functional as F
from torch import nn

from tests.answers import right, wrong
from tests.answers.modules.initial_weights import uniform
from tests.answers.variants import variant


@right("TiedLanguageModel")
class OneTable(nn.Module):
    def __init__(self, words, width, body):
        super().__init__()
        self.inner = body
        self.table = nn.Parameter(torch.empty(words, width).uniform_(-(width**-0.5), width**-0.5))

    def forward(self, ids):
        return torch.einsum("btd,wd->btw", self.inner(self.table[ids]), self.table)


@right("TiedLanguageModel")
class TiedChain(nn.Sequential):
    tie = staticmethod(lambda first, last: setattr(first, "weight", last.weight))
    has_bias = False

    def __init__(self, words, width, body):
        super().__init__(nn.Embedding(words, width), body, nn.Linear(width, words, bias=self.has_bias))
        self.tie(self[0], self[2])


TIED = "TiedLanguageModel"
variant(TIED, "starts_like_embedding", TiedChain, tie=lambda a, b: setattr(b, "weight", a.weight))
variant(TIED, "shares_only_storage", TiedChain, tie=lambda a, b: setattr(a.weight, "data", b.weight.data))
variant(TIED, "table_copied", TiedChain, tie=lambda a, b: a.load_state_dict({"weight": b.weight}))
variant(TIED, "not_tied", TiedChain, tie=lambda a, b: None)
variant(TIED, "extra_parameter", TiedChain, has_bias=True)


@right("TiedLanguageModel")
class TiedFirst(nn.Module):
    def __init__(self, words, width, body):
        super().__init__()
        self.table = nn.Parameter(uniform(width**-0.5, words, width))
        self.body = body

    def forward(self, ids):
        return self.body(self.table[ids]) @ self.table.T


@right("TiedLanguageModel")
class TiedLayers(nn.Module):
    def __init__(self, words, width, body):
        super().__init__()
        self.net = nn.Sequential(nn.Embedding(words, width), body, nn.Linear(width, words, bias=False))
        self.net[0].weight = self.net[2].weight

    def forward(self, ids):
        return self.net(ids)


@right("TiedLanguageModel")
class TiedOneHot(TiedFirst):
    def forward(self, ids):
        hot = F.one_hot(ids, len(self.table)).to(self.table.dtype)
        return F.linear(self.body(hot @ self.table), self.table)


@wrong("TiedLanguageModel", "starts_like_embedding")
class TiedWrongWay(TiedLayers):
    """The tie keeps the embedding's normal start."""

    def __init__(self, words, width, body):
        super().__init__(words, width, body)
        self.net[2].weight = self.net[0].weight = nn.Embedding(words, width).weight


@wrong("TiedLanguageModel", "extra_parameter")
class TiedWithBias(TiedLayers):
    """The head has a bias."""

    def __init__(self, words, width, body):
        super().__init__(words, width, body)
        self.net[2] = nn.Linear(width, words)
        self.net[0].weight = self.net[2].weight


@wrong("TiedLanguageModel", "shares_only_storage")
class TiedRewrapped(TiedLayers):
    """A second Parameter shares the storage."""

    def __init__(self, words, width, body):
        super().__init__(words, width, body)
        self.net[0].weight = nn.Parameter(self.net[2].weight)


@wrong("TiedLanguageModel", "head_detached")
class TiedDetached(TiedFirst):
    """The scores use a detached table."""

    def forward(self, ids):
        return self.body(self.table[ids]) @ self.table.detach().T


@wrong("TiedLanguageModel", "stale_view")
class TiedStoredTranspose(TiedFirst):
    """Keeps table.T from __init__, which goes stale after double()."""

    def __init__(self, words, width, body):
        super().__init__(words, width, body)
        self.out = self.table.T

    def forward(self, ids):
        return self.body(self.table[ids]) @ self.out


@wrong("TiedLanguageModel", "body_skipped")
class TiedSkipsBody(TiedFirst):
    """Never calls body."""

    def forward(self, ids):
        return self.table[ids] @ self.table.T


@wrong("TiedLanguageModel", "returns_probabilities")
class TiedSoftmax(TiedFirst):
    """Returns probabilities."""

    def forward(self, ids):
        return super().forward(ids).softmax(-1)


@wrong("TiedLanguageModel", "body_changed")
class TiedResetsBody(TiedFirst):
    """The init loop over self.parameters() also overwrites the body's weights."""

    def __init__(self, words, width, body):
        super().__init__(words, width, body)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(width**-0.5), width**-0.5)


class TiedByHand(nn.Module):
    def __init__(self, words, width, body):
        super().__init__()
        self.table, self.body = nn.Parameter((2 * torch.rand(words, width) - 1) / width**0.5), body


@wrong("TiedLanguageModel", "sentences_mixed")
class FlattensTheSentences(TiedByHand):
    def forward(self, ids):
        return (self.body(self.table[ids.flatten()]) @ self.table.T).view(*ids.shape, -1)


@wrong("TiedLanguageModel", "size_one")
class SqueezesTheScores(TiedByHand):
    def forward(self, ids):
        return (self.table @ self.body(self.table[ids])[..., None]).squeeze()


@wrong("TiedLanguageModel", "body_changed")
class FreezesTheBody(TiedByHand):
    def __init__(self, words, width, body):
        super().__init__(words, width, body.requires_grad_(False))

    def forward(self, ids):
        return self.body(self.table[ids]) @ self.table.T
