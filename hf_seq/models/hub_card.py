"""A model card, parsed into the units that an upload replaces or keeps."""

import base64
import hashlib
import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import yaml

CARD_NAME = "README.md"
CURVE_NAME = "training_curve.png"
METRICS_KEY = "model-index"
HASH_LENGTH = 8
FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
MANIFEST_TITLE = "hf_seq uses these hashes to keep your edits when it updates this card:"
MANIFEST_COMMENT = re.compile(rf"<!-- {MANIFEST_TITLE} (.*?) -->")
CODE_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,})")
MODEL_ID_LINE = re.compile(r"^model_id = .*$", re.MULTILINE)


class _MetadataLoader(yaml.SafeLoader):
    """Read `yes`, `no`, `on` and `off` as strings, as YAML 1.2 does: `no` is the language code of Norwegian."""


_MetadataLoader.add_constructor(
    "tag:yaml.org,2002:bool", lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value)
)


def hash_value(value: object) -> str:
    """Return a short hash of a block or a metadata value."""
    text = value if isinstance(value, str) else yaml.safe_dump(value)
    return hashlib.sha256(text.encode()).hexdigest()[:HASH_LENGTH]


@dataclass
class Section:
    """A level-2 heading, empty for the introduction, and its blocks: paragraphs, lists, tables and code."""

    heading: str
    blocks: list[str] = field(default_factory=list)


@dataclass
class Manifest:
    """The hashes of what hf_seq wrote. Any other content of a card is a user's edit.

    Attributes:
        weights: The digest of the weights that the card describes.
        sections: The hashes of the generated blocks under each heading. A block that is listed but absent was deleted.
        metadata: The hash of each generated metadata entry.
        imported: The hashes of the blocks that were edited in the model's source, and not in this repository.
    """

    weights: str
    sections: dict[str, list[str]] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    imported: list[str] = field(default_factory=list)


@dataclass
class Card:
    metadata: dict[str, Any]
    sections: list[Section]
    manifest: Manifest | None = None

    @classmethod
    def parse(cls, text: str, location: str = CARD_NAME) -> Self:
        """Parse a card. `location` names it in errors."""
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        metadata: dict[str, Any] = {}
        if front_matter := FRONT_MATTER.match(text):
            try:
                metadata = yaml.load(front_matter[1], _MetadataLoader) or {}
            except yaml.YAMLError as error:
                raise ValueError(f"The metadata of {location} is not valid YAML: {error}") from None
            if not isinstance(metadata, dict):
                raise ValueError(f"The metadata of {location} must be a mapping, got {type(metadata).__name__}.")
            text = text[front_matter.end() :]
        comment = MANIFEST_COMMENT.search(text)
        manifest = _parse_manifest(comment[1]) if comment else None
        return cls(metadata, _split_sections(MANIFEST_COMMENT.sub("", text)), manifest)

    def to_markdown(self) -> str:
        front_matter = yaml.safe_dump(self.metadata, sort_keys=False, allow_unicode=True)
        parts = [f"---\n{front_matter}---"]
        for section in self.sections:
            parts += [section.heading, *section.blocks]
        if self.manifest:
            # In Base64, the headings cannot end the comment, and a user's search and replace does not match them.
            manifest_json = json.dumps(asdict(self.manifest), separators=(",", ":"), sort_keys=True)
            encoded = base64.b64encode(manifest_json.encode()).decode()
            parts.append(f"<!-- {MANIFEST_TITLE} {encoded} -->")
        return "\n\n".join(filter(None, parts)) + "\n"

    def get_blocks(self) -> list[str]:
        return [block for section in self.sections for block in section.blocks]

    def get_tags(self) -> list[str]:
        tags = self.metadata.get("tags") or []
        return list(tags) if isinstance(tags, list) else [tags]

    def add_tags(self, tags: list[str]) -> None:
        if tags:
            self.metadata["tags"] = list(dict.fromkeys([*self.get_tags(), *tags]))

    def get_entries(self) -> dict[str, Any]:
        """Return the metadata with one entry, `tags/NAME`, for each tag, so that tags merge individually."""
        entries: dict[str, Any] = {}
        for key, value in self.metadata.items():
            entries.update({f"tags/{tag}": tag for tag in self.get_tags()} if key == "tags" else {key: value})
        return entries

    def set_entries(self, entries: dict[str, Any]) -> None:
        self.metadata = {}
        for key, value in entries.items():
            if str(key).startswith("tags/"):
                self.add_tags([value])
            else:
                self.metadata[key] = value

    def mark_generated(self, weights_digest: str) -> None:
        """Record all of the current content as generated for the weights with `weights_digest`."""
        self.manifest = Manifest(
            weights_digest,
            {section.heading: [hash_value(block) for block in section.blocks] for section in self.sections},
            {str(key): hash_value(value) for key, value in self.get_entries().items()},
        )

    def map_blocks(self, transform: Callable[[str], str]) -> None:
        """Replace each block by `transform(block)`. A generated block stays generated."""
        new_hashes: dict[str, str] = {}
        for section in self.sections:
            new_blocks = [transform(block) for block in section.blocks]
            new_hashes.update(zip(map(hash_value, section.blocks), map(hash_value, new_blocks), strict=True))
            section.blocks = new_blocks
        if self.manifest:
            for hashes in [*self.manifest.sections.values(), self.manifest.imported]:
                hashes[:] = [new_hashes.get(block_hash, block_hash) for block_hash in hashes]

    def set_repo_id(self, repo_id: str) -> None:
        """Make the usage examples load `repo_id`, and put it in the title and the metrics unless they were edited."""
        generated_hashes = self.manifest.sections.get("", []) if self.manifest else []

        def rename_block(block: str) -> str:
            if block.startswith("# ") and hash_value(block) in generated_hashes:
                return f"# {repo_id}"
            return MODEL_ID_LINE.sub(lambda _: f"model_id = {json.dumps(repo_id)}", block)

        self.map_blocks(rename_block)
        metrics = self.metadata.get(METRICS_KEY)
        if metrics and self.manifest and self.manifest.metadata.get(METRICS_KEY) == hash_value(metrics):
            metrics[0]["name"] = repo_id
            self.manifest.metadata[METRICS_KEY] = hash_value(metrics)


def _parse_manifest(encoded: str) -> Manifest | None:
    """Return None for a damaged manifest, so that all of the card's content counts as edited."""
    try:
        fields = json.loads(base64.b64decode(encoded))
        sections = {heading: list(hashes) for heading, hashes in fields["sections"].items()}
        return Manifest(fields["weights"], sections, dict(fields["metadata"]), list(fields["imported"]))
    except (ValueError, TypeError, KeyError, AttributeError):
        return None


def _split_sections(text: str) -> list[Section]:
    """Split Markdown at level-2 headings, and into blocks at blank lines outside fenced code."""
    sections = [Section("")]
    lines: list[str] = []
    open_fence = ""

    def end_block() -> None:
        if lines:
            sections[-1].blocks.append("\n".join(lines).rstrip())
            lines.clear()

    for line in text.split("\n"):
        if open_fence:
            lines.append(line)
            if line.strip().startswith(open_fence):
                open_fence = ""
        elif line.startswith("## "):
            end_block()
            sections.append(Section(line.rstrip()))
        elif not line.strip():
            end_block()
        else:
            lines.append(line)
            if fence := CODE_FENCE.match(line):
                open_fence = fence[1]
    end_block()
    return sections
