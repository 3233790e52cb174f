"""`--push_to_hub`."""

import logging
from pathlib import Path

from huggingface_hub import get_token
from huggingface_hub.utils import HFValidationError, validate_repo_id

from .checkpoints import load_checkpoint
from .errors import InputError
from .settings import HubOptions

logger = logging.getLogger(__name__)


def check_upload(folder: Path, hub: HubOptions) -> None:
    """Find before training what would stop the upload after it."""
    if not (hub.hub_token or get_token()):
        raise InputError("--push_to_hub needs a token: run `hf auth login`, or set HF_TOKEN.")
    try:
        validate_repo_id(_repo_id(folder, hub))
    except HFValidationError as error:
        raise InputError(f"{error} Choose a name with --hub_model_id.") from None


def _repo_id(folder: Path, hub: HubOptions) -> str:
    return hub.hub_model_id or folder.resolve().name


def upload(folder: Path, hub: HubOptions) -> None:
    _, pipeline = load_checkpoint(str(folder), "cpu")
    try:
        commit = pipeline.model.push_to_hub(
            _repo_id(folder, hub),
            private=hub.hub_private_repo,
            token=hub.hub_token,
            revision=hub.hub_revision,
        )
    except Exception as error:  # The Hub client and the network raise many kinds.
        reason = str(error).replace(hub.hub_token or get_token() or "\0", "[token]")
        raise InputError(
            f"The upload failed: {reason}\nThe model in {folder} is whole. "
            "Repeat the command to retry, without any --overwrite_output_dir."
        ) from None
    logger.info("Uploaded to %s.", commit.repo_url)
