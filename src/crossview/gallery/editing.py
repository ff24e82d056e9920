"""Removing and renaming stored images."""

from collections.abc import Sequence
from dataclasses import dataclass

from crossview.data.names import identity_name
from crossview.gallery.names import listed, lookalikes, names_in_use, spellings, stored_as
from crossview.gallery.record import Record
from crossview.runtime.errors import InputError


@dataclass(frozen=True)
class Removed:
    """What a removal erased, and what it could not."""

    images: int
    #: How many of them trained the model, which only training again can undo.
    trained_the_model: int
    #: Files in the gallery's folder that are no part of it. They are never deleted.
    other_files: tuple[str, ...] = ()
    #: Remaining identities whose names differ from the removed one only by case or invisible characters.
    similar_names: tuple[str, ...] = ()

    @property
    def caveat(self) -> str | None:
        """What may remain of the individual, in words, or None."""
        sentences = []
        if self.trained_the_model:
            sentences.append(
                f"{self.trained_the_model} of those images trained the model, whose weights still derive from them. "
                "To undo that, train again without them and start a new gallery."
            )
        if self.other_files:
            sentences.append(
                "The folder holds other files, which were left alone and may still name or show this individual: "
                f"{listed(self.other_files)}. Check them, and delete those that do."
            )
        if self.similar_names:
            sentences.append(
                f"The gallery still has {listed(self.similar_names)}. If that is the same individual, remove it too."
            )
        return " ".join(sentences) or None


def _existing(identity: str, in_use: dict[str, str]) -> list[str]:
    if found := stored_as(identity, in_use):
        return found
    similar = lookalikes(identity, in_use)
    hint = f"Did you mean {listed(similar)}?" if similar else "`crossview gallery info` lists the names."
    raise InputError(f"The gallery has no identity {identity!r}, so nothing was changed. {hint}")


def delete(record: Record, identity: str | None, ids: Sequence[int]) -> tuple[list[str], tuple[str, ...]]:
    """Delete an identity and single images, all of which must exist.

    Returns the hashes of the deleted images, and the remaining names that look like `identity`.
    """
    if identity is None and not ids:
        raise InputError("Say what to remove: an identity, or the ids of images.")
    if identity is not None and not identity.strip():
        raise InputError("The identity to remove is empty, so nothing was removed. Remove unlabelled images by id.")
    if missing := sorted(set(ids) - set(record.entries_by_id(ids))):
        raise InputError(
            f"The gallery has no image with the id {', '.join(map(str, missing))}, so nothing was removed. "
            "Search results show the ids."
        )
    if identity is None:
        return record.delete([], ids), ()
    in_use = names_in_use(record, "identity")
    hashes = record.delete(_existing(identity, in_use), ids)
    return hashes, tuple(name for name in lookalikes(identity, in_use) if record.has_name("identity", name))


def rename(record: Record, old: str, new: str) -> int:
    """Rename an identity, or with an `old` of "" name the unlabelled images. Returns how many images changed."""
    if not (name := identity_name(new)):
        raise InputError(f"The new name {new!r} is empty, or means that the identity is not known. Give another.")
    in_use = names_in_use(record, "identity")
    renamed = [""] if old == "" and record.has_name("identity", "") else _existing(old, in_use)
    others = {stored: cleaned for stored, cleaned in in_use.items() if stored not in renamed}
    return record.rename(renamed, spellings([name], others, "identity")[name])
