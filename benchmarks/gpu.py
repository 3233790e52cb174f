"""Run the CUDA tests, then time the recurrent layers, training steps and translation on one GPU.

    python benchmarks/gpu.py [--skip_tests]

Inputs and weights are random, so no data set is needed. It runs from a checkout on Python 3.12 with torch 2.11.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from nse_speed import run_nse_layer, run_step_loop
from timing import seconds_by_turns
from torch import nn

import hf_seq
from hf_seq.muon import Muon

BATCH_SIZE = 128
VOCAB_SIZE = 8000
CPU_THREAD_COUNT = 2
Step = Callable[[], object]
Workload = tuple[nn.Module, dict[str, torch.Tensor]]


def measure_milliseconds(*steps: Step) -> list[float]:
    """Return the median time of each step, including the wait for its GPU kernels."""

    def run_synchronized(step: Step) -> None:
        step()
        torch.cuda.synchronize()

    return [1000 * seconds for seconds in seconds_by_turns([partial(run_synchronized, step) for step in steps], 1)]


def run_backward(encode: Callable[..., torch.Tensor], *arguments: object) -> None:
    encode(*arguments).sum().backward()


def time_nse_layer() -> None:
    print("\n| Tokens | Hidden size | NSE layer, ms | Per-step loop, ms | Two-layer cuDNN LSTM, ms |")
    print("|---|---|---|---|---|")
    for length in (30, 100):
        for hidden_size in (128, 256):
            nse = hf_seq.NSE(hidden_size).cuda()
            lstm = nn.LSTM(hidden_size, hidden_size, num_layers=2, batch_first=True).cuda()
            inputs = torch.randn(BATCH_SIZE, length, hidden_size, device="cuda", requires_grad=True)
            times = measure_milliseconds(
                partial(run_backward, run_nse_layer, nse, inputs),
                partial(run_backward, run_step_loop, nse, inputs),
                partial(run_backward, lambda module, values: module(values)[0], lstm, inputs),
            )
            print(f"| {length} | {hidden_size} | {' | '.join(f'{time:.1f}' for time in times)} |")


def sample_token_ids(batch_size: int, length: int) -> torch.Tensor:
    return torch.randint(4, VOCAB_SIZE, (batch_size, length))


def build_tagger_workload(cell: str) -> Workload:
    tags = ["O", *(f"{prefix}-{slot}" for slot in range(60) for prefix in "BI")]
    config = hf_seq.RnnTaggerConfig(vocab_size=VOCAB_SIZE, id2label=dict(enumerate(tags)), cell=cell)
    batch = {"input_ids": sample_token_ids(32, 12), "labels": torch.randint(len(tags), (32, 12))}
    return hf_seq.RnnTaggerForTokenClassification(config), batch


def build_classifier_workload() -> Workload:
    config = hf_seq.NSEConfig(
        vocab_size=VOCAB_SIZE, sentence_token_id=3, form="nse_lstm", hidden_size=128, classifier_size=128, pooling="max"
    )
    input_ids = sample_token_ids(32, 270)
    input_ids[torch.rand(input_ids.shape) < 1 / 22] = config.sentence_token_id
    return hf_seq.NSEForSequenceClassification(config), {"input_ids": input_ids, "labels": torch.randint(2, (32,))}


def build_translator_workload() -> Workload:
    model = hf_seq.NSEForConditionalGeneration(hf_seq.NSESeq2SeqConfig(vocab_size=VOCAB_SIZE))
    model.forward = partial(model.forward, output_logits=False)
    return model, {"input_ids": sample_token_ids(BATCH_SIZE, 25), "labels": sample_token_ids(BATCH_SIZE, 25)}


def build_pointer_workload() -> Workload:
    model = hf_seq.PointerNetModel.from_pretrained(hf_seq.bundled("tsp"))
    return model, {"points": torch.rand(32, 50, 2), "labels": torch.rand(32, 50).argsort(1)}


def create_training_step(build_workload: Callable[[], Workload], device: str) -> Step:
    model, batch = build_workload()
    model.to(device).train()
    batch = {name: tensor.to(device) for name, tensor in batch.items()}
    optimizer_class = torch.optim.AdamW if model.config.model_type == "rnn_tagger" else Muon
    optimizer = optimizer_class(model.parameters(), lr=1e-4)

    def run_step() -> None:
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return run_step


def create_translation_step(device: str) -> Step:
    model = hf_seq.NSEForConditionalGeneration(hf_seq.NSESeq2SeqConfig(vocab_size=VOCAB_SIZE)).to(device).eval()
    return partial(model.generate, sample_token_ids(64, 25).to(device), min_new_tokens=25, max_new_tokens=25)


def time_models() -> None:
    step_factories = {
        "Training step: LSTM-CRF tagger, 32 × 12 words": partial(
            create_training_step, partial(build_tagger_workload, "lstm")
        ),
        "Training step: Jordan-CRF tagger, 32 × 12 words": partial(
            create_training_step, partial(build_tagger_workload, "jordan")
        ),
        "Training step: document classifier, 32 × 270 tokens": partial(create_training_step, build_classifier_workload),
        "Training step: translator, 128 × 25 tokens": partial(create_training_step, build_translator_workload),
        "Training step: `bundled:tsp`, 32 × 50 points": partial(create_training_step, build_pointer_workload),
        "Translation with 5 beams, 64 × 25 tokens": create_translation_step,
    }
    print(f"\n| Work | GPU, ms | {CPU_THREAD_COUNT} CPU threads, ms | Speedup |\n|---|---|---|---|")
    for name, create_step in step_factories.items():
        # Separate rounds, since a GPU lowers its clock while it waits for the CPU's turn.
        [gpu_time] = measure_milliseconds(create_step("cuda"))
        [cpu_time] = measure_milliseconds(create_step("cpu"))
        print(f"| {name} | {gpu_time:.1f} | {cpu_time:.1f} | {cpu_time / gpu_time:.1f}x |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--skip_tests", action="store_true", help="Only print the timings.")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch finds no CUDA device.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, Python {sys.version.split()[0]}", flush=True)
    test_status = 0
    if not arguments.skip_tests:
        command = [sys.executable, "-m", "pytest", "tests/test_devices.py", "-k", "gpu or cuda", "-q", "-n", "4"]
        test_status = subprocess.run(command, cwd=Path(__file__).parents[1], timeout=360).returncode
    torch.manual_seed(0)
    torch.set_num_threads(CPU_THREAD_COUNT)
    hf_seq.keep_freed_memory()
    time_nse_layer()
    time_models()
    sys.exit(test_status)


if __name__ == "__main__":
    main()
