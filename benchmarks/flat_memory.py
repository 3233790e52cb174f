"""Memory as the data grows tenfold: training on IMDB, and predicting lines. Linux only.

    python benchmarks/flat_memory.py data/imdb/train.jsonl.gz TAGGER

Mapped files are left out, since the system takes their pages back whenever it needs them.
"""

import gzip
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import peak_megabytes

TRAINING = "--max_steps 20 --eval_steps 20 --hidden_size 32 --adversarial_step 0"


def peak_of(*arguments: object) -> float:
    process = subprocess.Popen([sys.executable, "-m", "hf_seq", *map(str, arguments)], stdout=subprocess.DEVNULL)
    peak = 0.0
    while process.poll() is None:
        if "RssAnon" in (status := Path(f"/proc/{process.pid}/status").read_text()):
            peak = max(peak, peak_megabytes(status, "RssAnon"))
        time.sleep(0.02)
    if process.returncode:
        sys.exit(process.returncode)
    return peak


if __name__ == "__main__":
    reviews, tagger = gzip.decompress(Path(sys.argv[1]).read_bytes()), sys.argv[2]
    print("| Command | Lines | File, MB | Peak, MB |\n|---|---|---|---|")
    for name, text in (("train", reviews), ("predict", b"fly from boston to denver on monday\n" * 100_000)):
        for copies in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "data.jsonl" if name == "train" else "lines.txt")
                path.write_bytes(text * copies)
                # The same words pass the count at either size, so that the model is the same.
                flags = ["--output_dir", Path(folder, "out"), *TRAINING.split(), "--min_count", 5 * copies]
                peak = peak_of(name, *(["classify", "--train", path, *flags] if name == "train" else [tagger, path]))
                lines = copies * text.count(b"\n")
                print(f"| `{name}` | {lines:,} | {path.stat().st_size >> 20} | {peak:,.0f} |", flush=True)
