"""What DATA names: a file, a folder or a Hub set, each of which may hold several splits."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from hf_seq.errors import InputError

from .text_files import visible_entries

if TYPE_CHECKING:
    from datasets import Dataset

SPLIT_NAMES = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev", "devel", "trial", "testa"),
    "test": ("test", "testing", "testb"),
}
HUB_ID = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(:(?P<config>[\w.-]+))?")


@dataclass(frozen=True)
class Split:
    """Either local paths (several for shards) or a loaded data set."""

    name: str
    paths: list[Path] = field(default_factory=list)
    dataset: "Dataset | None" = None


def find_splits(source: str, role: str) -> dict[str, Split]:
    """The splits in `source`, among them `role`. A source that is not divided is all `role`."""
    path = Path(source).expanduser()
    if (path / "dataset_dict.json").is_file() or (path / "dataset_info.json").is_file():
        splits = _dataset_splits(source, role, path)
    elif path.is_dir():
        splits = _folder_splits(path) or {role: Split(source, [path])}
    elif path.exists():
        splits = {role: Split(source, [path])}
    elif HUB_ID.fullmatch(source) and not path.parent.is_dir():
        splits = _dataset_splits(source, role, None)
    else:
        raise InputError(f"{source}: no such file or folder.")
    if role not in splits:
        raise InputError(f"{source} has no {role} split; it has {', '.join(splits) or 'none with a usual name'}.")
    return splits


def group_by_role(names: list[str], source: str | Path) -> dict[str, list[str]]:
    """For each role, the one name that stands for it, or its numbered shards."""
    roles = {}
    for role, usual in SPLIT_NAMES.items():
        found = [name for name in sorted(names) if set(re.split(r"[\W_]+", name.lower())) & set(usual)]
        # `train` wins over `train_extra`.
        found = [name for name in found if name.lower().partition(".")[0] in usual] or found
        if len({re.sub(r"\d+", "0", name) for name in found}) > 1:
            raise InputError(f"{source}: several entries could be the {role} split ({', '.join(found)}). Name one.")
        if found:
            roles[role] = found
    return roles


def _folder_splits(folder: Path) -> dict[str, Split]:
    names = [child.name for child in visible_entries(folder)]
    paths = {role: [folder / name for name in found] for role, found in group_by_role(names, folder).items()}
    return {role: Split(", ".join(map(str, shards)), shards) for role, shards in paths.items()}


def _dataset_splits(source: str, role: str, folder: Path | None) -> dict[str, Split]:
    from datasets import Dataset, concatenate_datasets, load_dataset, load_from_disk

    repo, _, config = source.partition(":")
    try:
        loaded = load_from_disk(folder) if folder else load_dataset(repo, config or None)
    except Exception as error:  # The Hub client, the network and each file format raise their own kinds.
        what = "cannot be loaded" if folder else "is no local file or folder, and cannot be loaded from the Hub"
        raise InputError(f"{source} {what}: {error}") from None
    if isinstance(loaded, Dataset):
        return {role: Split(source, dataset=loaded)}
    return {
        role: Split(f"{source} ({', '.join(names)})", dataset=concatenate_datasets([loaded[name] for name in names]))
        for role, names in group_by_role(list(loaded), source).items()
    }
