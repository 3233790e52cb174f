import gc
import json
import os
import signal
import tempfile

# Before any Hugging Face import: no network, and none of the developer's caches or tokens.
_home = tempfile.TemporaryDirectory()
os.environ.update(HF_HOME=_home.name, HF_HUB_OFFLINE="1", HF_UPDATE_DOWNLOAD_COUNTS="0", HF_HUB_DISABLE_TELEMETRY="1")
os.environ.pop("HF_TOKEN", None)

import pytest  # noqa: E402
import torch  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

from hf_seq.cli import main  # noqa: E402
from hf_seq.models import backends  # noqa: E402
from tests.support.fake_hub import FakeHub  # noqa: E402

settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
torch.set_num_threads(1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with it ignored.


@pytest.fixture(scope="session", autouse=True)
def _freeze_imported_objects():
    """Each `Trainer.train` runs a full garbage collection, which would otherwise traverse every imported object."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=backends.BACKENDS)
def backend(request, monkeypatch):
    assert backends.HAS_NUMBA
    monkeypatch.setattr(backends, "BACKEND", request.param)
    return request.param


@pytest.fixture(scope="session")
def demo_model(tmp_path_factory):
    """What `make demo` trains."""
    folder = tmp_path_factory.mktemp("demo")
    assert main(["train", "slots", "--output_dir", str(folder), "--num_train_epochs", "8"]) == 0
    return folder


@pytest.fixture
def hub(tmp_path):
    with FakeHub(tmp_path / "hub-home") as server:
        yield server


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main(list(map(str, arguments)))
        output = capsys.readouterr()
        assert status == 0, output.err
        return [json.loads(line) if line.startswith("{") else line for line in output.out.splitlines()]

    return run


@pytest.fixture
def refusal(capsys):
    def refusal(*arguments):
        assert main(list(map(str, arguments))) == 2
        return capsys.readouterr().err.splitlines()[-1]

    return refusal
