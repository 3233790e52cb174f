"""The directory or Hub commit that a model was loaded from."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError
from safetensors import safe_open
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerBase
from transformers.utils import ADAPTER_CONFIG_NAME, CONFIG_NAME, SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME

TOKENIZER_NAME = "tokenizer.json"
TOKENIZER_FILE_NAMES = (TOKENIZER_NAME, "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
TOKENIZER_HINT = "Call push_to_hub(..., tokenizer=tokenizer)."
DIGEST_LENGTH = 32


def hash_weights(paths: Iterable[Path]) -> str:
    """Return a digest of the tensors in safetensors files that does not depend on their sharding."""
    tensor_digests = []
    for path in paths:
        with safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118 (The file is not iterable.)
                tensor = file.get_tensor(name)
                content = tensor.reshape(-1).view(torch.uint8).numpy()
                tensor_digests.append(
                    f"{name} {tensor.dtype} {list(tensor.shape)} {hashlib.sha256(content).hexdigest()}"
                )
    return hashlib.sha256("\n".join(sorted(tensor_digests)).encode()).hexdigest()[:DIGEST_LENGTH]


@dataclass(frozen=True)
class LocalSource:
    """A directory, by its absolute path, with the tokenizer that it contained when the weights were loaded."""

    directory: Path
    tokenizer_json: bytes | None = field(repr=False)

    @classmethod
    def from_directory(cls, directory: Path) -> "LocalSource":
        return cls(directory.resolve(), _read_if_present(directory / TOKENIZER_NAME))

    def __str__(self) -> str:
        return str(self.directory)

    def get_file(self, name: str, token: str | bool | None) -> Path | None:
        """Return the path of a file, or None if there is none. Raise `ValueError` if the tokenizer has changed."""
        path = self.directory / name
        if name == TOKENIZER_NAME and _parse_tokenizer(_read_if_present(path)) != _parse_tokenizer(self.tokenizer_json):
            raise ValueError(f"{path} has changed since the model was loaded. {TOKENIZER_HINT}")
        return path if path.is_file() else None


@dataclass(frozen=True)
class RemoteSource:
    """One commit of a Hub repository. It stores no token, since a model may be pickled."""

    repo_id: str
    commit_hash: str
    subfolder: str = ""
    cache_dir: Path | None = None

    def __str__(self) -> str:
        return f"{self.repo_id}/{self.subfolder}".rstrip("/") + f" at commit {self.commit_hash}"

    def get_file(self, name: str, token: str | bool | None) -> Path | None:
        """Return the path of a cached file, or None if the commit has none. Raise `OSError` if that is unknown."""
        try:
            path = hf_hub_download(
                self.repo_id,
                name,
                subfolder=self.subfolder,
                revision=self.commit_hash,
                cache_dir=self.cache_dir,
                token=token,
            )
        except RemoteEntryNotFoundError:
            return None
        except OSError as error:
            raise OSError(f"Cannot read {name} from {self}, so nothing was uploaded: {error}") from error
        return Path(path)


ModelSource = LocalSource | RemoteSource


def locate_source(name_or_path: str, options: Mapping[str, Any]) -> ModelSource | None:
    """Return what `from_pretrained(name_or_path, **options)` has just loaded. The Hub cache records the commit."""
    subfolder = options.get("subfolder") or ""
    if Path(name_or_path).is_dir():
        return LocalSource.from_directory(Path(name_or_path, subfolder))
    if Path(name_or_path).exists():  # A single weights file.
        return None
    cache_dir = Path(options["cache_dir"]).expanduser().resolve() if options.get("cache_dir") else None
    # The Auto classes of newer transformers pass a `ResolvedRevision`.
    revision = getattr(options.get("revision"), "resolved", options.get("revision"))
    for name in (CONFIG_NAME, SAFE_WEIGHTS_NAME, SAFE_WEIGHTS_INDEX_NAME, ADAPTER_CONFIG_NAME):
        relative_path = Path(subfolder, name)
        path = try_to_load_from_cache(name_or_path, relative_path.as_posix(), cache_dir, revision)
        if isinstance(path, str):
            commit_hash = Path(path).parents[len(relative_path.parts) - 1].name
            return RemoteSource(name_or_path, commit_hash, subfolder, cache_dir)
    return None


def load_tokenizer(
    source: ModelSource, config: PreTrainedConfig, token: str | bool | None
) -> PreTrainedTokenizerBase | None:
    """Return the tokenizer that `source` stores with the weights, if there is one."""
    if source.get_file(TOKENIZER_NAME, token) is None:
        return None
    with tempfile.TemporaryDirectory() as directory:
        for name in TOKENIZER_FILE_NAMES:
            if path := source.get_file(name, token):
                Path(directory, name).write_bytes(path.read_bytes())
        return AutoTokenizer.from_pretrained(directory, config=config, trust_remote_code=False)


def _read_if_present(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:  # Loading the weights must not depend on the tokenizer.
        return None


def _parse_tokenizer(content: bytes | None) -> dict[str, object] | None:
    """Parse `tokenizer.json`, without the padding and truncation settings that each call of a tokenizer changes."""
    return json.loads(content) | {"padding": None, "truncation": None} if content else None
