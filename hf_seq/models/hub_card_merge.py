"""Merge the card of new weights into the card that a repository already has."""

from collections.abc import Callable, Collection
from typing import Any

import yaml

from .hub_card import METRICS_KEY, Card, Manifest, Section, hash_value
from .hub_legacy_card import SUMMARY

RUN_HEADINGS = ("## Scores", "## Data", "## Training")  # These sections describe one set of weights.
ARCHIVE_HEADING = "## Notes on earlier weights"
ARCHIVE_NOTICE = "This section was written for earlier weights. Its figures do not describe the current ones."


def merge_cards(remote: Card, new: Card, weights_changed: bool, inherited_keys: Collection[str]) -> Card:
    """Return `remote` with its generated content replaced by that of `new`, and with its edits and deletions kept.

    Args:
        remote: The repository's card. Without a manifest, all of its content counts as edited.
        new: The card of the uploaded weights. It must have a manifest.
        weights_changed: Whether `remote` describes other weights. Its edited scores then move to `ARCHIVE_HEADING`.
        inherited_keys: The generated metadata keys that are kept if `new` lacks them.
    """
    assert new.manifest is not None
    base = remote.manifest or Manifest("")
    merger = _SectionMerger(remote, new, base, weights_changed)
    merged = Card({}, merger.merge_sections())
    entries = _merge_entries(remote, new, base, inherited_keys)
    archived_blocks = merger.archived_blocks

    remote_metrics = remote.metadata.get(METRICS_KEY)
    if weights_changed and remote_metrics and hash_value(remote_metrics) != base.metadata.get(METRICS_KEY):
        archived_blocks.append(f"```yaml\n{yaml.safe_dump(remote_metrics, sort_keys=False, allow_unicode=True)}```")
        del entries[METRICS_KEY]
        if METRICS_KEY in new.metadata:
            entries[METRICS_KEY] = new.metadata[METRICS_KEY]
    merged.set_entries(entries)
    if archived_blocks:
        _archive_blocks(merged, archived_blocks)

    merged.manifest = merger.update_manifest(new.manifest)
    remote_entries = remote.get_entries()
    for key, value_hash in base.metadata.items():
        is_deleted = key not in remote_entries
        if key in entries or is_deleted:
            merged.manifest.metadata.setdefault(key, value_hash)
    return merged


class _SectionMerger:
    """A three-way merge of blocks, with the remote card's manifest as the common ancestor."""

    def __init__(self, remote: Card, new: Card, base: Manifest, weights_changed: bool) -> None:
        self.remote = remote
        self.new = new
        self.base = base
        self.weights_changed = weights_changed
        self.archived_blocks: list[str] = []
        self.remote_hashes = set(map(hash_value, remote.get_blocks()))
        self.new_blocks = set(new.get_blocks())
        self.replaceable_hashes = _get_generated_hashes(base)
        if not weights_changed:
            # The source's edits are replaced by their next version from that source, but outlive the weights.
            self.replaceable_hashes.update(base.imported)
        self.remote_headings = [self._get_generated_heading(section) for section in remote.sections]

    def merge_sections(self) -> list[Section]:
        new_sections = {section.heading: section for section in self.new.sections}
        # Each section is paired with its generated heading, since a user may have renamed it.
        pairs = list(zip(self.remote_headings, self.remote.sections, strict=True))
        index = 0
        for heading in new_sections:
            headings = [generated_heading for generated_heading, _ in pairs]
            if heading in headings:
                index = headings.index(heading) + 1
            elif heading not in self.base.sections:  # Otherwise the user deleted this section.
                index = _skip_while(headings, index, lambda name: name not in {*self.base.sections, *new_sections})
                pairs.insert(index, (heading, Section(heading)))
                index += 1

        sections = []
        for heading, section in pairs:
            blocks = self._merge_blocks(heading, section, new_sections.pop(heading, Section(heading)))
            if blocks or heading not in self.base.sections or not section.blocks:
                sections.append(Section(section.heading, blocks))
        return sections

    def update_manifest(self, new_manifest: Manifest) -> Manifest:
        """Return `new_manifest` with the imported blocks, and with the deletions that a later card must respect."""
        generated_hashes = _get_generated_hashes(new_manifest)
        sections: dict[str, list[str]] = {
            heading: [] for heading in self.base.sections if heading not in self.remote_headings
        }
        sections.update(new_manifest.sections)
        # Deleted blocks are listed under the introduction, since the heading of an absent section marks it as deleted.
        deleted_hashes = _get_generated_hashes(self.base) - self.remote_hashes - generated_hashes
        sections[""] = [*sections.get("", []), *sorted(deleted_hashes)]
        remote_edit_hashes = self.remote_hashes.difference(self.base.imported)
        imported_hashes = set(map(hash_value, self.new_blocks)) - generated_hashes - remote_edit_hashes
        return Manifest(new_manifest.weights, sections, dict(new_manifest.metadata), sorted(imported_hashes))

    def _get_generated_heading(self, section: Section) -> str:
        """Return the heading that `section` had when it was generated, or its current one."""
        if section.heading in self.base.sections:
            return section.heading
        current_headings = {remote_section.heading for remote_section in self.remote.sections}
        block_hashes = set(map(hash_value, section.blocks))
        for heading, generated_hashes in self.base.sections.items():
            if heading not in current_headings and block_hashes.intersection(generated_hashes):
                return heading
        return section.heading

    def _is_edited(self, block: str) -> bool:
        return block not in self.new_blocks and hash_value(block) not in self.replaceable_hashes

    def _merge_blocks(self, heading: str, remote_section: Section, new_section: Section) -> list[str]:
        blocks = list(remote_section.blocks)
        has_edited_title = any(block.startswith("# ") and self._is_edited(block) for block in blocks)
        index = 0
        for block in new_section.blocks:
            block_hash = hash_value(block)
            is_moved_or_deleted = block_hash in self.remote_hashes or block_hash in self.replaceable_hashes
            if block in blocks:
                index = blocks.index(block) + 1
            elif not is_moved_or_deleted and not (has_edited_title and block.startswith("# ")):
                if not block.startswith("# "):
                    index = _skip_while(blocks, index, self._is_edited)
                blocks.insert(index, block)
                index += 1

        merged_blocks = []
        for block in blocks:
            if block in self.new_blocks:
                merged_blocks.append(block)
            elif self._is_edited(block):
                is_legacy_summary = not self.base.weights and SUMMARY.search(block)
                is_outdated = self.weights_changed and (heading in RUN_HEADINGS or is_legacy_summary)
                (self.archived_blocks if is_outdated else merged_blocks).append(block)
        return merged_blocks


def _merge_entries(remote: Card, new: Card, base: Manifest, inherited_keys: Collection[str]) -> dict[str, Any]:
    new_entries = new.get_entries()
    entries = {}
    for key, value in remote.get_entries().items():
        if hash_value(value) != base.metadata.get(key):
            entries[key] = value
        elif key in new_entries:
            entries[key] = new_entries[key]
        elif key in inherited_keys:
            entries[key] = value
    for key, value in new_entries.items():
        if key not in base.metadata:  # Otherwise it is merged above, or the user deleted it.
            entries.setdefault(key, value)
    return entries


def _archive_blocks(card: Card, blocks: list[str]) -> None:
    for section in card.sections:
        if section.heading == ARCHIVE_HEADING:
            section.blocks += [block for block in blocks if block not in section.blocks]
            return
    card.sections.append(Section(ARCHIVE_HEADING, [ARCHIVE_NOTICE, *blocks]))


def _get_generated_hashes(manifest: Manifest) -> set[str]:
    return {block_hash for hashes in manifest.sections.values() for block_hash in hashes}


def _skip_while(items: list[str], index: int, predicate: Callable[[str], bool]) -> int:
    while index < len(items) and predicate(items[index]):
        index += 1
    return index
