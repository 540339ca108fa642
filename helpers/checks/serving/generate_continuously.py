"""Continuous batching, with a stand-in for a language model that watches each batch."""

from typing import Any

from helpers.grading import Answer, Draw, Exercise, require
from helpers.reference import serving as reference

generate_continuously = Exercise(
    reference.generate_continuously,
    compared=False,
    hints=[
        "A sequence is waiting, running or done. Which of these can change between two calls of `step`?",
        "Keep indices into `prompts`, and a reply for each index. Then any of them may finish first.",
        "While anything waits or runs: fill free slots from the front of the queue, call `step` on prompt "
        "+ reply for each running index, append the tokens, and keep only the unfinished indices.",
    ],
)


class Model:
    """Knows each prompt by its first token, and has its whole reply ready."""

    def __init__(
        self, prompts: list[list[int]], replies: list[list[int]], slots: int, end: int, max_new: int
    ) -> None:
        self.prompts, self.replies, self.slots, self.end, self.max_new = prompts, replies, slots, end, max_new
        self.given = [0] * len(prompts)
        self.history: list[list[int]] = []

    def unfinished(self) -> list[int]:
        return [i for i, reply in enumerate(self.replies) if self.given[i] < len(reply)]

    def __call__(self, sequences: Any) -> list[int]:
        is_lists = isinstance(sequences, list | tuple) and all(isinstance(s, list | tuple) for s in sequences)
        require(is_lists, "not_lists", "`step` takes a list of sequences, each a list of tokens.")
        require(sequences, "empty_batch", "You call `step` with no sequences.")
        members = [self._identify(list(sequence)) for sequence in sequences]
        self.history.append(members)
        self._judge(members)
        tokens = [self.replies[i][self.given[i]] for i in members]
        for i in members:
            self.given[i] += 1
        return tokens

    def _identify(self, sequence: list[int]) -> int:
        message = "`step` needs each sequence whole: its prompt, and then its own new tokens so far."
        i = next((i for i, prompt in enumerate(self.prompts) if sequence[:1] == prompt[:1]), -1)
        require(i >= 0, "wrong_sequence", message, f"yours {sequence}")
        expected = self.prompts[i] + self.replies[i][: self.given[i]]
        evidence = f"expected {expected}, yours {sequence}"
        others = {token for reply in self.replies for token in reply} - set(self.replies[i])
        mixed = (
            "A sequence holds tokens of another reply. Each reply needs a list of its own, and the token "
            "that `step` gave for its own sequence."
        )
        require(not others & set(sequence), "mixed_replies", mixed, evidence)
        require(sequence == expected, "wrong_sequence", message, evidence)
        return i

    def require_none_stopped(self, stopped: list[int], evidence: str) -> None:
        for i in stopped:
            message = "You stop a sequence that has `end` in its prompt. Only a new token can end a reply."
            require(self.end not in self.prompts[i], "end_in_prompt", message, evidence)
            length = len(self.prompts[i]) + self.given[i]
            message = "You stop a sequence once its prompt and reply together have `max_new` tokens."
            require(length != self.max_new, "counts_prompt", message, evidence)
        message = "A sequence leaves the batch before it has its `end` token or `max_new` new tokens."
        require(not stopped, "leaves_early", message, evidence)

    def _judge(self, members: list[int]) -> None:
        unfinished = self.unfinished()
        evidence = f"the prompts in each of your steps so far, by index: {self.history}"
        for i in set(members) - set(unfinished):
            ended = self.replies[i][-1] == self.end
            message = "A sequence stays in the batch after its `end` token."
            require(not ended, "runs_past_end", message, evidence)
            require(ended, "runs_past_limit", "A sequence gets more than `max_new` new tokens.", evidence)
        require(len(set(members)) == len(members), "twice", "A sequence is in one batch twice.", evidence)
        require(len(members) <= self.slots, "too_many", "A batch has more than `slots` sequences.", evidence)
        left_out = [i for i in unfinished if self.given[i] and i not in members]
        self.require_none_stopped(left_out, evidence)
        message = "A slot stays empty while a prompt waits. Fill every free slot before each step."
        require(len(members) == min(self.slots, len(unfinished)), "idle_slot", message, evidence)
        message = "A prompt starts before one that is ahead of it in the list."
        require(sorted(members) == unfinished[: self.slots], "out_of_turn", message, evidence)


def generate(
    answer: Answer,
    draw: Draw,
    lengths: list[int],
    slots: int,
    max_new: int = 15,
    end: int = 1,
    tail: tuple[int, ...] = (),
) -> None:
    """`lengths` are those of the replies if nothing cuts them short. `tail` ends each prompt."""
    prompts = [[100 + i, *range(10, 11 + (2 * i + 1) % 3), *tail] for i in range(len(lengths))]
    replies = [[*range(20 + 10 * i, 19 + 10 * i + n), end][:max_new] for i, n in enumerate(lengths)]
    model, given = Model(prompts, replies, slots, end, max_new), [list(prompt) for prompt in prompts]
    answer.calls.append(f"generate_continuously(step, {prompts}, {slots=}, {end=}, {max_new=})")
    result = answer.run(answer.function, model, given, slots, end, max_new)
    require(given == prompts, "changed_input", "Your answer changes the caller's prompts.")
    require(result is not None, "no_return", "Your function returns None. Is a `return` missing?")
    evidence = f"expected {replies}\n  yours    {result}"
    started = all(model.given[i] or end in prompts[i] for i in model.unfinished())
    require(started, "never_started", "You return while a prompt has not been started.", evidence)
    model.require_none_stopped(model.unfinished(), evidence)
    if result == replies:
        return
    whole = [prompt + reply for prompt, reply in zip(prompts, replies, strict=True)]
    require(result != whole, "includes_prompt", "Return the new tokens alone, without the prompt.", evidence)
    bare = [[token for token in reply if token != end] for reply in replies]
    require(result != bare, "drops_end", "The `end` token belongs to the reply.", evidence)
    is_shuffled = isinstance(result, list) and sorted(map(str, result)) == sorted(map(str, replies))
    require(not is_shuffled, "finishing_order", "Your replies are not in the order of the prompts.", evidence)
    require(False, "wrong_replies", "Your steps are right, but you return something else.", evidence)


add_case = generate_continuously.cases_run_by(generate)
add_case("one prompt", [3], slots=2)
add_case("room for all", [4, 2, 3], slots=4)
add_case("more prompts than slots", [6, 2, 1, 2, 4], slots=2)
add_case("several that finish at once", [2, 2, 2, 3, 1, 1, 4, 2], slots=3)
add_case("replies that are cut short", [8, 2, 7, 6, 9], slots=2, max_new=6)
add_case("an `end` of 0, which also ends each prompt", [3, 1, 2], slots=1, end=0, tail=(0,))
add_case("a `max_new` of 1", [3, 1, 2], slots=2, max_new=1)
add_case("no prompts", [], slots=2)


@generate_continuously.case("prompts that are equal")
def equal_prompts(answer: Answer, draw: Draw) -> None:
    def step(sequences: list[list[int]]) -> list[int]:
        return [sequence[-1] - 1 for sequence in sequences]

    replies = [[3, 2, 1], [2, 1], [3, 2, 1], [3, 2, 1]]
    result = answer(step, [[4], [3], [4], [4]], 3, 1, 5)
    message = "It goes wrong when prompts are equal. Each still gets a reply of its own, in its own place."
    require(result == replies, "equal_prompts", message, f"expected {replies}\n  yours    {result}")
