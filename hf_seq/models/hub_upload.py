"""Commit a saved model to a Hub repository, with a card that keeps the repository's edits."""

import hashlib
import json
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import CommitInfo, CommitOperationAdd, CommitOperationDelete, HfApi, RepoFile
from huggingface_hub.errors import HfHubHTTPError
from transformers.utils import ADAPTER_CONFIG_NAME, CONFIG_NAME, SAFE_WEIGHTS_NAME

from .hub_card import CARD_NAME, CURVE_NAME, Card, Manifest
from .hub_card_merge import merge_cards
from .hub_legacy_card import infer_legacy_manifest, is_legacy_card, redact_legacy_card, redact_trainer_card
from .hub_paths import redact_config_file
from .hub_source import TOKENIZER_FILE_NAMES, ModelSource, RemoteSource, hash_weights

# Left beside new weights, these files would be loaded instead of them, or with them.
WEIGHTS_FILE = re.compile(r"model(-\d{5}-of-\d{5})?\.safetensors|model\.safetensors\.index\.json")
COMPANION_FILE_NAMES = (
    *TOKENIZER_FILE_NAMES,
    "generation_config.json",
    ADAPTER_CONFIG_NAME,
    "adapter_model.safetensors",
)


@dataclass
class Upload:
    """One commit of the model that is saved in `directory`.

    Attributes:
        source: Where the model was loaded from. Its card is uploaded if it describes these weights.
        fallback_card: The card for weights that have none.
    """

    directory: Path
    source: ModelSource | None
    fallback_card: Card
    token: str | bool | None

    def commit(
        self,
        repo_id: str,
        *,
        private: bool | None,
        revision: str | None,
        create_pr: bool,
        tags: list[str],
        commit_message: str,
        commit_description: str | None,
    ) -> CommitInfo:
        for path in self.directory.glob("*config.json"):
            redact_config_file(path)
        weights_digest = hash_weights(self.directory.glob("*.safetensors"))
        source_card = self._read_source_card(weights_digest)

        api = HfApi(token=self.token)
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True).repo_id
        _create_branch(api, repo_id, revision, create_pr)
        parent = RemoteSource(repo_id, str(api.model_info(repo_id, revision=revision).sha))
        tree = api.list_repo_tree(repo_id, revision=parent.commit_hash)
        remote_files = {entry.path: entry for entry in tree if isinstance(entry, RepoFile)}
        if CONFIG_NAME in remote_files:
            self._set_default_base_model(repo_id)
        remote_card = self._read_card(parent) if CARD_NAME in remote_files else Card.parse("")
        if remote_card is None:
            raise OSError(f"Cannot read {CARD_NAME} from {parent}, so nothing was uploaded.")
        weights_changed = self._are_weights_changed(remote_card, remote_files, weights_digest)

        card = self._update_card(remote_card, source_card, repo_id, weights_digest, weights_changed)
        card.add_tags(tags)
        card_text = card.to_markdown()
        (self.directory / CARD_NAME).write_text(card_text, encoding="utf-8", newline="\n")

        paths = {path.relative_to(self.directory).as_posix(): path for path in self.directory.rglob("*")}
        stale_names = [name for name in remote_files if self._is_stale(name, weights_changed)]
        if CURVE_NAME in remote_files and CURVE_NAME in remote_card.to_markdown() and CURVE_NAME not in card_text:
            stale_names.append(CURVE_NAME)
        return api.create_commit(
            repo_id,
            [
                *(CommitOperationAdd(name, path) for name, path in sorted(paths.items()) if path.is_file()),
                *(CommitOperationDelete(name) for name in stale_names if name not in paths),
            ],
            commit_message=commit_message,
            commit_description=commit_description,
            revision=revision,
            create_pr=create_pr,
            parent_commit=parent.commit_hash,  # The Hub rejects the commit if an edit was made in the meantime.
        )

    def _set_default_base_model(self, repo_id: str) -> None:
        """Name `repo_id` as the base of an adapter that has none, since loading a repository follows its adapter."""
        path = self.directory / ADAPTER_CONFIG_NAME
        if path.is_file():
            config = json.loads(path.read_bytes())
            config["base_model_name_or_path"] = config.get("base_model_name_or_path") or repo_id
            path.write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")

    def _read_card(self, source: ModelSource) -> Card | None:
        path = source.get_file(CARD_NAME, self.token)
        if path is None:
            return None
        try:
            return Card.parse(path.read_text(encoding="utf-8"), f"{CARD_NAME} in {source}")
        except UnicodeDecodeError as error:
            raise ValueError(f"{CARD_NAME} in {source} must be UTF-8: {error}") from None

    def _read_source_card(self, weights_digest: str) -> Card | None:
        """Return the source's card and copy its training curve, if the card describes the uploaded weights."""
        if self.source is None or (card := self._read_card(self.source)) is None:
            return None
        if card.manifest:
            card_digest = card.manifest.weights
        else:
            weights_path = self.source.get_file(SAFE_WEIGHTS_NAME, self.token)
            card_digest = hash_weights([weights_path]) if weights_path else ""
        if card_digest != weights_digest:
            return None
        if curve_path := self.source.get_file(CURVE_NAME, self.token):
            shutil.copyfile(curve_path, self.directory / CURVE_NAME)
        return card

    def _read_recipe_example(self) -> str | None:
        results_path = self.source.get_file("results.json", self.token) if self.source else None
        with suppress(ValueError, LookupError, TypeError):
            return json.loads(results_path.read_bytes())["card"]["example"] if results_path else None
        return None

    def _are_weights_changed(self, remote_card: Card, remote_files: dict[str, RepoFile], weights_digest: str) -> bool:
        if remote_card.manifest:
            return remote_card.manifest.weights != weights_digest
        remote_weights = [file for name, file in remote_files.items() if WEIGHTS_FILE.fullmatch(name)]
        return not all(_has_same_content(file, self.directory / file.path) for file in remote_weights)

    def _update_card(
        self, remote_card: Card, source_card: Card | None, repo_id: str, weights_digest: str, weights_changed: bool
    ) -> Card:
        """Return the card to commit."""
        is_generated = remote_card.manifest is not None or is_legacy_card(remote_card)
        if is_legacy_card(remote_card):
            redact_legacy_card(remote_card, repo_id, self._read_recipe_example())
        # Of two cards for the same weights in one repository, the destination's has the later edits.
        is_same_repo = getattr(self.source, "repo_id", None) == repo_id
        if is_generated and not weights_changed and (source_card is None or is_same_repo):
            (self.directory / CURVE_NAME).unlink(missing_ok=True)
            return remote_card
        if is_legacy_card(remote_card):
            remote_card.manifest = infer_legacy_manifest(remote_card)

        inherited_keys = ["license"]
        if source_card is None:
            new_card = self.fallback_card
            new_card.mark_generated(weights_digest)
            if set(new_card.get_tags()) <= set(remote_card.get_tags()):  # The model type is the same.
                inherited_keys += ["language", "pipeline_tag"]
        else:
            new_card = source_card
            if is_legacy_card(new_card):
                redact_legacy_card(new_card, repo_id, self._read_recipe_example())
                new_card.mark_generated(weights_digest)
            elif new_card.manifest is None and "generated_from_trainer" in new_card.get_tags():
                redact_trainer_card(new_card, repo_id)
                new_card.mark_generated(weights_digest)
            new_card.manifest = new_card.manifest or Manifest(weights_digest)
        new_card.set_repo_id(repo_id)
        return merge_cards(remote_card, new_card, weights_changed, inherited_keys)

    def _is_stale(self, name: str, weights_changed: bool) -> bool:
        """Return whether a remote file that this commit does not replace would corrupt the uploaded model."""
        if not (self.directory / CONFIG_NAME).exists():  # An adapter is saved alone, and replaces no model.
            return False
        return bool(WEIGHTS_FILE.fullmatch(name)) or (weights_changed and name in COMPANION_FILE_NAMES)


def _create_branch(api: HfApi, repo_id: str, revision: str | None, create_pr: bool) -> None:
    if revision is None or revision.startswith("refs/pr"):
        return
    try:
        api.create_branch(repo_id, branch=revision, exist_ok=True)
    except HfHubHTTPError as error:
        # A pull request against an existing branch needs no write access.
        if not (create_pr and error.response.status_code == 403):
            raise


def _has_same_content(remote_file: RepoFile, path: Path) -> bool:
    if not path.is_file():
        return False
    content = path.read_bytes()
    if remote_file.lfs:
        return remote_file.lfs.sha256 == hashlib.sha256(content).hexdigest()
    git_blob = b"blob %d\0" % len(content) + content
    return remote_file.blob_id == hashlib.sha1(git_blob, usedforsecurity=False).hexdigest()
