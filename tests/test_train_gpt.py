"""Chapter 34's script."""

import contextlib
import io
import json
import math
import shutil
import sys
import time
from collections import Counter
from itertools import pairwise

import numpy as np
import psutil
import pytest
import torch
from filelock import FileLock
from safetensors import safe_open
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from helpers import run_ranks, train_gpt
from helpers.data import load_moby_dick
from helpers.gpt import GPT, next_token_loss
from helpers.ranks import loopback_interface
from helpers.ranks.launching import run_side_by_side
from helpers.train_gpt import RunError
from tests.conftest import ROOT

TEXT = load_moby_dick()[20_000:24_000] + "café ✓ 🐋\n"
TINY = (
    "--width 16 --heads 2 --layers 2 --context 8 --batch 12 --steps 6 --lr 0.01 --warmup 0.4 --max-norm 0.8 "
    "--log-every 1 --save-every 2 --valid-batches 2 --peak-tflops 1 --sample 12 --device cpu"
)


def arguments(out, flags=""):
    return ["--out", str(out), "--text", str(out.parent / "text.txt"), *TINY.split(), *flags.split()]


def launch(out, flags=""):
    with contextlib.redirect_stdout(io.StringIO()) as printed, torch.random.fork_rng(devices=[]):
        train_gpt.train(train_gpt.parse(arguments(out, flags)))
    return printed.getvalue()


def launch_on(ranks, *launches):
    return run_ranks(lambda: [launch(*each) for each in launches], ranks, patience=120)[0]


def logged(out, name):
    # By time, since TensorBoard may misorder the files of launches that begin within one second.
    events = EventAccumulator(str(out / "logs"), purge_orphaned_data=False).Reload().Scalars(name)
    return {event.step: event.value for event in sorted(events, key=lambda event: event.wall_time)}


def weights(out):
    return load_file(out / "model.safetensors")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "lock"}


def assert_identical(one, other):
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=0)
    assert logged(one, "loss") == logged(other, "loss")


def assert_agree(one, other):
    for name in ("loss", "gradient_norm", "validation_loss"):
        assert logged(one, name) == pytest.approx(logged(other, name), rel=1e-4)
    # A key's bias has no effect, so its gradient is rounding error alone, which Adam scales up.
    pair = [{k: v for k, v in weights(out).items() if not k.endswith("key.bias")} for out in (one, other)]
    torch.testing.assert_close(*pair, rtol=0, atol=2e-4)


@pytest.fixture
def out(tmp_path):
    (tmp_path / "text.txt").write_text(TEXT, encoding="utf-8")
    return tmp_path / "my run é"


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    (folder / "text.txt").write_text(TEXT, encoding="utf-8")
    launch(folder / "run")
    return folder / "run"


def test_the_script_computes_what_a_plain_loop_does_with_the_courses_gpt(alone):
    settings, tokens = train_gpt.parse(arguments(alone)), np.load(alone / "tokens.npy")
    torch.manual_seed(0)
    model, norms = GPT(len(set(TEXT)), context=8, width=16, heads=2, layers=2), []
    groups = [{"params": [p], "weight_decay": 0.1 * (p.ndim > 1)} for p in model.parameters()]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95))
    for step, lr in enumerate([0.005, 0.01, 0.01, 0.00868198, 0.0055, 0.00231802]):
        ((windows, _),) = train_gpt.my_micro_batches(tokens[: -(len(tokens) // 10)], step, settings)
        for group in optimizer.param_groups:
            group["lr"] = lr
        optimizer.zero_grad()
        next_token_loss(model, windows).backward()
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 0.8).item())
        optimizer.step()
    assert max(norms) > 0.8
    assert list(logged(alone, "gradient_norm").values()) == pytest.approx(norms, rel=1e-4)
    torch.testing.assert_close(model.head.weight.detach(), weights(alone)["head.weight"])


def test_accumulation_agrees_with_one_batch(alone, out):
    launch(out, "--accumulate 3")
    assert_agree(out, alone)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 3])  # Only with three does the order of a sum matter.
def test_ddp_and_fsdp_agree_with_one_process_and_resume_exactly(alone, out, ranks):
    runs = {name: out.with_name(name) for name in ("ddp", "fsdp", "ddp again", "fsdp again")}
    launches = [(runs[mode], f"--parallel {mode} --accumulate 2") for mode in ("ddp", "fsdp")]
    for mode in ("ddp", "fsdp"):
        flags = f"--parallel {mode} --accumulate 2"
        launches += [(runs[f"{mode} again"], f"{flags} --stop-at 3"), (runs[f"{mode} again"], flags)]
    assert f"from step 3: {ranks} rank(s) with fsdp" in launch_on(ranks, *launches)[-1]
    for mode in ("ddp", "fsdp"):
        assert_agree(runs[mode], alone)
        assert_identical(runs[mode], runs[f"{mode} again"])


@pytest.mark.slow
def test_a_run_moves_between_layouts_and_keeps_its_dropout_if_the_micro_batches_stay(out):
    launch(whole := out.with_name("whole"), "--dropout 0.2 --accumulate 3")
    launch(out, "--dropout 0.2 --accumulate 3 --stop-at 1")
    launch_on(3, (out, "--dropout 0.2 --stop-at 3"), (out, "--dropout 0.2 --stop-at 5 --parallel fsdp"))
    launch(out, "--dropout 0.2 --accumulate 3")
    assert logged(out, "loss") == pytest.approx(logged(whole, "loss"), rel=1e-4)
    torch.testing.assert_close(weights(out)["head.weight"], weights(whole)["head.weight"], rtol=0, atol=2e-4)


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_a_resume_is_exact(out, precision):
    flags = f"--dropout 0.2 --precision {precision}"
    launch(whole := out.with_name("whole"), flags)
    launch(out, f"{flags} --stop-at 3")
    assert not (out / "model.safetensors").exists()
    assert "from step 3" in launch(out, flags)
    assert_identical(out, whole)
    assert [path.name for path in train_gpt.checkpoints(out)] == ["step_4", "step_6"]


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_sixteen_bits_are_used_and_stay_close(alone, out, precision):
    launch(out, f"--precision {precision}")
    for name in ("loss", "gradient_norm"):
        assert logged(out, name) != logged(alone, name)
        assert logged(out, name) == pytest.approx(logged(alone, name), rel=0.05)


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_checkpoint_keeps_the_loss_scale(out):
    out.mkdir()
    settings = train_gpt.parse(arguments(out, "--precision float16"))
    before, after = (train_gpt.Trainer(5, settings, torch.device("cpu")) for _ in range(2))
    before.take_step(np.arange(50) % 5)
    before.scaler.update(new_scale=32.0)
    before.save()
    after.resume()
    assert (after.step, after.scaler.get_scale()) == (1, 32.0)


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "flags"), [(1, ""), (2, "--parallel fsdp")])
def test_a_run_that_is_killed_during_a_save_resumes(out, ranks, flags):
    def doomed(rank):
        save, calls = torch.save, []

        def save_and_die(*args, **kwargs):
            calls.extend([1] * (out / "step_2").exists())
            if len(calls) == 20 and rank == ranks - 1:
                psutil.Process().kill()
            save(*args, **kwargs)

        torch.save = save_and_die
        launch(out, flags)

    with pytest.raises(RuntimeError):
        run_ranks(doomed, ranks, patience=120)
    assert list((out / "draft.checkpoint").glob("*.distcp")) and max(logged(out, "loss")) == 4
    time.sleep(1)  # The names of TensorBoard's files count seconds.
    whole = out.with_name("whole")
    assert "from step 2" in launch_on(ranks, (out, flags), (whole, flags))[0]
    assert_identical(out, whole)
    shown = EventAccumulator(str(out / "logs")).Reload().Scalars("loss")
    assert [event.step for event in shown] == [1, 2, 3, 4, 5, 6]
    assert not list(out.glob("draft*"))


@pytest.mark.slow
def test_a_copy_of_the_file_runs_without_the_course_under_torchrun_with_compile(alone, out):
    shutil.copy(train_gpt.__file__, out.parent / "mine.py")
    # Inductor is chapter 21's business, and would take a minute.
    source = (out.parent / "mine.py").read_text(encoding="utf-8")
    cheap = source.replace("torch.compile(block.forward", "torch.compile(block.forward, backend='aot_eager'")
    assert cheap != source
    (out.parent / "mine.py").write_text(cheap, encoding="utf-8")
    (out.parent / "helpers.py").write_text("raise ImportError('The copy has to do without the course.')")
    command = [sys.executable, "-m", "helpers.ranks.torchrun", "--nproc-per-node=2", out.parent / "mine.py"]
    settings = {"GLOO_SOCKET_IFNAME": loopback_interface(), "OMP_NUM_THREADS": "1"}
    (run,) = run_side_by_side([command + arguments(out, "--parallel fsdp --compile")], ROOT, settings)
    assert run.returncode == 0 and run.stdout.count("step 6 saved") == 1, run.stderr
    assert_agree(out, alone)


@pytest.mark.slow
def test_a_finished_run_samples_and_exports_without_training_again(out):
    launch(out)
    before = contents(out / "step_6")
    printed = launch(out, "--export --prompt café")
    assert "loss" not in printed and "\ncafé" in printed and contents(out / "step_6") == before
    with safe_open(out / "model.safetensors", "pt") as file:
        notes = file.metadata()
    model = GPT(**json.loads(notes["gpt"]))
    model.load_state_dict(weights(out))
    assert "".join(notes["alphabet"][i] for i in np.load(out / "tokens.npy")) == TEXT
    exported = torch.export.load(out / "model.pt2").module()
    for shape in [(1, 1), (3, 5), (2, 8)]:
        ids = torch.randint(20, shape)
        torch.testing.assert_close(exported(ids), model(ids))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf", "is empty"),
        (b" \n" * 500, "is empty, apart from white space"),
        (b"Call me Ishmael.", "too short: it has 16 characters, and --context 8 needs 90"),
        ("café ".encode("latin-1") * 50, "is not utf-8 text.*--encoding"),
        (TEXT.encode("utf-16"), "is not utf-8 text.*--encoding"),
        ("whale ".encode("utf-16-le") * 50, "holds zero bytes"),
        (bytes(range(256)) * 4, "is not utf-8 text"),
        ("folder", "is not a file"),
        ("missing", "does not exist"),
    ],
    ids=range(10),
)
def test_a_bad_text_is_refused_before_anything_is_written(out, content, message):
    (text := out.parent / "text.txt").unlink()
    if content == "folder":
        text.mkdir()
    elif content != "missing":
        text.write_bytes(content)
    with pytest.raises(RunError, match=f"text.txt .*{message}"):
        launch(out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("encoding", "ending", "flags"),
    [("utf-8-sig", "\n", ""), ("utf-8", "\r\n", ""), ("utf-16", "\r\n", "--encoding utf-16")],
)
def test_the_same_text_saved_another_way_is_the_same_text(alone, out, encoding, ending, flags):
    (out.parent / "text.txt").write_text(TEXT, encoding=encoding, newline=ending)
    launch(out, f"{flags} --stop-at 1")
    for name in ("run.json", "tokens.npy"):
        assert (out / name).read_bytes() == (alone / name).read_bytes()


def test_a_text_of_several_pieces_and_many_characters_is_tokenised_whole(out):
    text = TEXT * 300 + "".join(map(chr, range(0x4E00, 0x4F00)))
    (out.parent / "text.txt").write_text(text, encoding="utf-8")
    with contextlib.ExitStack() as cleanup:
        alphabet = train_gpt.open_run(train_gpt.parse(arguments(out)), cleanup)
    assert "".join(np.array(list(alphabet))[np.load(out / "tokens.npy")]) == text


def test_the_default_text_is_moby_dick_and_a_copy_without_it_asks_for_one(monkeypatch):
    assert "".join(train_gpt.read_text(None, "utf-8")) == load_moby_dick()
    monkeypatch.setitem(sys.modules, "helpers.data", None)
    with pytest.raises(RunError, match="Name a file with --text"):
        next(train_gpt.read_text(None, "utf-8"))


def test_the_shortest_text_that_is_accepted_trains(out):
    (out.parent / "text.txt").write_text(TEXT[:90])
    assert "step 6 saved" in launch(out)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--lr 0.02 --steps 9", "has --steps 6, not 9; --lr 0.01, not 0.02"),
        ("--precision bfloat16", "--precision float32, not bfloat16"),
        ("--encoding latin-1", "another text"),
        ("--encoding klingon", "not an encoding"),
        ("--accumulate 5", "--batch 12 does not divide"),
        ("--prompt ß", "characters that the text lacks: 'ß'"),
    ],
)
def test_a_run_is_left_alone_by_a_launch_that_does_not_fit(alone, flags, message):
    before = contents(alone)
    with pytest.raises(RunError, match=message):
        launch(alone, flags)
    assert contents(alone) == before


def test_a_folder_that_is_in_use_or_somebody_elses_is_left_alone(alone, out):
    with FileLock(alone / "lock"), pytest.raises(RunError, match="Another launch"):
        launch(alone)
    out.mkdir()
    for name, message in [("model.safetensors", "other than a run"), ("run.json", "another program's")]:
        (out / name).write_text("{}")
        with pytest.raises(RunError, match=message):
            launch(out)
    assert set(contents(out).values()) == {b"{}"}


@pytest.mark.parametrize("damaged", [".metadata", "__0_0.distcp"])
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_serves(alone, out, damaged):
    launch(out, "--stop-at 4")
    (out / "step_4" / damaged).write_bytes(b"half")
    with pytest.raises(RunError, match="step_4 cannot be read"):
        launch(out)
    (out / "step_4").rename(out / "step_4 damaged")
    launch(out)
    assert_identical(out, alone)


def test_a_diverged_model_is_never_saved(out):
    with pytest.raises(RunError, match="validation loss is nan at step 2"):
        launch(out, "--lr 1e30")
    assert train_gpt.checkpoints(out) == []


@pytest.mark.slow
def test_every_rank_hears_of_rank_zeros_refusal(alone):
    def refused():
        with pytest.raises(RunError, match="--seed 0, not 1"):
            launch(alone, "--seed 1")

    run_ranks(refused, 2, patience=120)


def test_a_refusal_is_one_line_and_a_failure(out, monkeypatch):
    (out.parent / "text.txt").write_text("")
    monkeypatch.setattr(sys, "argv", ["train_gpt", *arguments(out)])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO()))
    with pytest.raises(SystemExit, match=r"^error: .*text.txt is empty.$"):
        train_gpt.main()


@pytest.mark.parametrize("flags", ["--steps 0", "--lr nan", "--seed -1", "--heads 3", "--dropout 1"])
def test_a_senseless_number_is_refused_by_its_flag(out, flags, capsys):
    with pytest.raises(SystemExit):
        train_gpt.parse(arguments(out, flags))
    assert flags.split()[0] in capsys.readouterr().err.splitlines()[-1]


def test_the_bigram_loss_is_that_of_counting_by_hand():
    tokens, windows = [0, 1, 1, 2, 0, 1, 2, 2, 1], [[0, 1, 3], [3, 2, 2]]
    pairs, first = Counter(pairwise(tokens)), Counter(tokens[:-1])
    losses = [-math.log((pairs[a, b] + 1 / 4) / (first[a] + 1)) for w in windows for a, b in pairwise(w)]
    found = train_gpt.bigram_loss(np.array(tokens, np.uint8), torch.tensor(windows), 4)
    assert found == pytest.approx(sum(losses) / 4)


def test_mfu_counts_the_flops_that_pytorch_counts(alone):
    settings, vocab = train_gpt.parse(arguments(alone)), len(set(TEXT))
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        next_token_loss(train_gpt.new_gpt(vocab, settings), torch.zeros(1, 9, dtype=torch.int64)).backward()
    expected = logged(alone, "tokens_per_second")[3] * counter.get_total_flops() / 8 / 1e12
    assert logged(alone, "mfu")[3] == pytest.approx(expected, rel=1e-5)
    assert train_gpt.measure_peak(torch.device("cpu"), torch.float32) > 0


def test_the_reference_lists_every_flag():
    page = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    flags = [train_gpt.flag(name) for name in vars(train_gpt.parse(["--out", "run"]))]
    assert [flag for flag in flags if f"`{flag}" not in page] == []


@pytest.mark.parametrize(("has_mps", "ranks"), [(True, 1), (True, 2), (False, 1)])
def test_a_macs_gpu_serves_one_process(monkeypatch, has_mps, ranks):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    if has_mps and ranks == 1:
        assert train_gpt.pick_device("mps") == torch.device("mps")
    else:
        with pytest.raises(train_gpt.RunError, match="needs a Mac's GPU"):
            train_gpt.pick_device("mps")
