from helpers.checks.resource_accounting.measuring import ON_PAPER, counted_parameters, counted_peak
from helpers.grading import Answer, Draw, Exercise
from helpers.reference import resource_accounting as reference

gpt_parameter_count = Exercise(
    reference.gpt_parameter_count,
    barred=[ON_PAPER],
    hints=[
        "Go down the two `__init__` methods in the lesson. Which lines change when the MLP's width does?",
        "Of the lesson's 12 squares, 8 are the MLP's. Of its 13 widths, 4 are the bias of `up`.",
        "A block has four square layers, `up`, `down` and two norms, each with a weight and a bias. Around "
        "the blocks are two tables, one more norm, and a head that has no bias and may cost nothing.",
    ],
)


@gpt_parameter_count.case("the lesson's design, with an MLP four times as wide")
def usual_mlp(answer: Answer, draw: Draw) -> None:
    answer(vocab=31, context=17, width=10, hidden=40, layers=1, tied=False)


@gpt_parameter_count.case(
    "three blocks",
    cause="One block is right, and three are not. The tables, the last norm and the head are there only "
    "once, and all else is in every block.",
    control=usual_mlp,
)
def depth(answer: Answer, draw: Draw) -> None:
    answer(vocab=31, context=17, width=10, hidden=40, layers=3, tied=False)


@gpt_parameter_count.case(
    "another MLP width",
    cause="The count is right only if `hidden` is 4 × `width`. Two weights and one bias depend on `hidden`.",
    control=depth,
)
def other_mlp(answer: Answer, draw: Draw) -> None:
    answer(vocab=31, context=17, width=10, hidden=23, layers=3, tied=False)


@gpt_parameter_count.case(
    "a tied head",
    cause="The count is wrong with `tied=True`. "
    "The head and the token table are then one matrix, counted once.",
    control=other_mlp,
)
def tied_head(answer: Answer, draw: Draw) -> None:
    predicted = answer(vocab=31, context=17, width=10, hidden=23, layers=3, tied=True)
    counted = counted_parameters(31, 17, 10, 23, 3, True)
    if predicted == counted:
        answer.report("parameters of a small tied GPT", f"predicted {predicted:,}, counted {counted:,}")


@gpt_parameter_count.case("the size of GPT-3")
def huge(answer: Answer, draw: Draw) -> None:
    answer(vocab=50_257, context=2048, width=12_288, hidden=49_152, layers=96, tied=True)


@gpt_parameter_count.slips(
    no_positions="You are short by `context` × `width`: the table of positions.",
    no_final_norm="You are short by 2 × `width`, whatever the depth: the size of the norm before the head.",
    no_biases="You are short by the biases of the blocks' linear layers.",
    one_norm_per_block="Each block is short by 2 × `width`. It has two norms, each with a weight and a bias.",
    no_norm_biases="Every norm is short by `width`. A layer norm has a bias as well as a weight.",
    head_bias="You count `vocab` too many. The head has no bias.",
    tied_swapped="The head is counted when it is tied, and left out when it is not.",
    no_head="With `tied=False`, you are short by `vocab` × `width`. The head is then a matrix of its own.",
    no_token_table="You are short by `vocab` × `width`, tied or not: the size of the table of tokens.",
    three_squares="Each block is short by one layer of `width` × `width` and its bias. Attention has four "
    "such layers.",
    one_mlp_matrix="Each block is short by `width` × `hidden`, and a bias of `width`. The MLP has two "
    "layers.",
    no_norms="You are short by all the norms. Each has a weight and a bias, of `width` numbers each.",
    only_matrices="You count the matrices alone. The biases and the norms are parameters too.",
    no_block_norms="Each block is short by 4 × `width`: the size of its two norms.",
)
def _slipped_count(
    slip: str, vocab: int, context: int, width: int, hidden: int, layers: int, tied: bool
) -> int:
    error = {
        "no_positions": -context * width,
        "no_final_norm": -2 * width,
        "no_biases": -layers * (5 * width + hidden),
        "one_norm_per_block": -layers * 2 * width,
        "no_norm_biases": -(2 * layers + 1) * width,
        "head_bias": vocab,
        "no_head": 0 if tied else -vocab * width,
        "no_token_table": -vocab * width,
        "three_squares": -layers * (width + 1) * width,
        "one_mlp_matrix": -layers * (hidden + 1) * width,
        "no_norms": -(2 * layers + 1) * 2 * width,
        "only_matrices": -layers * (9 * width + hidden) - 2 * width,
        "no_block_norms": -layers * 4 * width,
        "tied_swapped": vocab * width * (1 if tied else -1),
    }
    block = 4 * width * width + 2 * width * hidden + hidden + 9 * width
    return layers * block + ((1 if tied else 2) * vocab + context + 2) * width + error[slip]


gpt_peak_bytes = Exercise(
    reference.gpt_peak_bytes,
    barred=[ON_PAPER],
    seconds=40,
    hints=[
        "Look at the lesson's timeline. At which two moments can the peak come, and what is alive at each?",
        "Of the 16 widths that a block saves for each token, which belong to the MLP's inside? And which "
        "of the 16 bytes of a parameter belong to the optimizer?",
        "Weights and states are always there. When backward begins, add the saved activations and the loss's "
        "two temporaries. When it ends, add the gradients instead. "
        "Take the larger, and turn numbers into bytes.",
    ],
)


def _judge_peak(answer: Answer, title: str, batch: int, length: int, **shape: int) -> object:
    """A prediction within 10% stands as the measurement. Any other stands as itself, to be diagnosed."""
    sizes = {name: size for name, size in shape.items() if name != "states"}
    parameters = reference.gpt_parameter_count(context=length, tied=False, **sizes)
    predicted = answer(parameters=parameters, tokens=batch * length, **shape)
    peak = counted_peak(batch, length, **shape)
    is_close = abs(predicted - peak) <= 0.1 * peak
    if is_close:
        answer.report(f"within 10% for {title}", f"predicted {predicted:,.0f} bytes, counted {peak:,}")
    return {"peak, in kB": (peak if is_close else predicted) / 1e3}


@gpt_peak_bytes.case("AdamW and very few tokens", tolerance=0.03)
def few_tokens(answer: Answer, draw: Draw) -> object:
    return _judge_peak(answer, "few tokens", 1, 4, vocab=9, width=64, hidden=256, layers=2, states=2)


@gpt_peak_bytes.case(
    "AdamW and many tokens",
    cause="Few tokens are right, and many are not. The peak then comes as backward begins, when every "
    "block's activations are alive.",
    control=few_tokens,
    tolerance=0.03,
)
def many_tokens(answer: Answer, draw: Draw) -> object:
    return _judge_peak(answer, "many tokens", 12, 40, vocab=9, width=32, hidden=128, layers=6, states=2)


@gpt_peak_bytes.case(
    "a narrow MLP",
    cause="The peak is right when `hidden` is 4 × `width`, but not with a narrow MLP. Some of the tensors "
    "that a block saves are `hidden` wide.",
    control=many_tokens,
    tolerance=0.03,
)
def narrow_mlp(answer: Answer, draw: Draw) -> object:
    return _judge_peak(answer, "a narrow MLP", 12, 40, vocab=9, width=32, hidden=24, layers=7, states=2)


@gpt_peak_bytes.case(
    "a large vocabulary",
    cause="A small vocabulary is right, and a large one is not. Several tensors of `tokens` × `vocab` are "
    "alive as backward begins.",
    control=many_tokens,
    tolerance=0.03,
)
def large_vocabulary(answer: Answer, draw: Draw) -> object:
    return _judge_peak(
        answer, "a large vocabulary", 6, 40, vocab=1500, width=32, hidden=128, layers=2, states=2
    )


@gpt_peak_bytes.case(
    "plain SGD and very few tokens",
    cause="AdamW is right, and SGD is not. A parameter has a weight, a gradient, and `states` numbers more.",
    control=few_tokens,
    tolerance=0.03,
)
def no_state(answer: Answer, draw: Draw) -> object:
    return _judge_peak(answer, "plain SGD", 1, 4, vocab=9, width=64, hidden=256, layers=2, states=0)


@gpt_peak_bytes.case(
    "SGD with momentum, and activations a little larger than the gradients",
    cause="It is right when either the gradients or the activations are far larger, but not when they are "
    "close, with `states=1`. The peak is the larger of two moments.",
    control=no_state,
    tolerance=0.03,
)
def balanced(answer: Answer, draw: Draw) -> object:
    return _judge_peak(answer, "momentum", 3, 20, vocab=9, width=64, hidden=256, layers=4, states=1)


@gpt_peak_bytes.slips(
    counts_numbers="Your figure is a quarter of the peak. A float32 number takes four bytes.",
    adds_both_ends="You add all the gradients to all the activations. Backward frees the ones as it makes "
    "the others, so they are never all alive together.",
    no_activations="Your figure does not grow with the tokens. The activations are missing.",
    no_gradients="With few tokens you are short by one number per parameter. The peak then comes when "
    "backward ends, with every gradient alive.",
    one_hidden="Each block is short by `hidden` numbers a token. GELU's input and its output are both saved.",
    one_block="With many tokens, your figure matches the activations of one block. "
    "Every block keeps its own.",
)
def _slipped_peak(
    slip: str, parameters: int, tokens: int, vocab: int, width: int, hidden: int, layers: int, states: int
) -> float:
    blocks = 1 if slip == "one_block" else layers
    inner = hidden if slip == "one_hidden" else 2 * hidden
    activations = tokens * (blocks * (8 * width + inner) + 2 * width + 3 * vocab)
    on_top = {
        "adds_both_ends": activations + parameters,
        "no_activations": parameters,
        "no_gradients": activations,
    }.get(slip, max(activations, parameters))
    return (1.0 if slip == "counts_numbers" else 4.0) * ((1 + states) * parameters + on_top)
