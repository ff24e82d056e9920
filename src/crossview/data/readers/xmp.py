"""The tags that digiKam, Lightroom and others keep as XMP, in a photo or in a sidecar file beside it.

An individual is a tag such as `Individual|F01`, or the name of a face or of a region.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

from crossview.data.files.documents import read_xml
from crossview.data.names import is_placeholder
from crossview.data.readers.annotations import Annotations
from crossview.data.sides import side_in_remark
from crossview.data.tables.box_columns import CENTRE, corners_of
from crossview.data.tables.columns import HEADERS
from crossview.data.tables.rows import header_key
from crossview.runtime.errors import InputError
from crossview.runtime.messages import Hint
from crossview.runtime.progress import log

FORMAT = "XMP tags"
#: The parent tag of a name that only the model gave.
GUESS_TAG = "Guessed individual"
#: What a name has in place of the marks that part a tag.
STAND_INS = {"|": "\N{BROKEN BAR}", "/": "\N{DIVISION SLASH}"}
#: Parent tags of individuals, beside the names of a manifest's identity column.
_PARENTS = ("individuals", "id", "people", "person", "persons")
#: digiKam's own tags under People.
_NOBODY = ("unknown", "unconfirmed", "ignored")
#: A file's XMP lies within this many bytes of its start or its end.
_REACH = 2**18
_PACKET = re.compile(rb"<x:x[am]pmeta\b.*?</x:x[am]pmeta>", re.DOTALL)
_WITH_NAMES = ("hierarchicalSubject", "TagsList", "PersonInImage", "RegionList")


def read_tags(source: Path, photos: Sequence[str], sidecars: set[str], identity_key: str | None) -> Annotations | None:
    """A row for each of the `photos` or of their regions, if any names an individual. Paths start from `source`."""
    found, unused = Annotations(source, FORMAT, identity_key, orientations_applied=()), defaultdict[str, set[str]](set)
    packets = {photo: packet for photo in photos if (packet := _packet(found, photo, sidecars)) is not None}
    for photo in photos if packets else ():
        try:
            _add_photo(found, photo, packets.get(photo, Element("")), unused)
        except InputError as error:
            raise InputError(f"The tags of {source / photo}:", error) from None
    if any(found.columns.get("identities", ())):
        return found
    if sizes := Counter({parent: len(names) for parent, names in unused.items() if len(names) > 1}):
        parent = sizes.most_common(1)[0][0]
        hint = Hint("If those are individuals", option=f"--columns 'identity={parent}'")
        log.info("The photos have tags under %r. %s", parent, hint)
    return None


def _packet(found: Annotations, photo: str, sidecars: set[str]) -> Element | None:
    """A sidecar wins over the photo's own XMP. digiKam calls it photo.jpg.xmp, and Lightroom photo.xmp."""
    for stem in (photo, photo.rpartition(".")[0]) if sidecars else ():
        for name in {f"{stem}.xmp", f"{stem}.XMP"} & sidecars:
            found.companions.append(found.source / name)
            sidecar = read_xml(found.source / name, "an XMP sidecar")
            if any(_items(sidecar, name) for name in _WITH_NAMES):  # an editor's may hold only its own settings
                return sidecar
    try:
        return embedded_packet(os.path.join(found.source, photo))  # noqa: PTH118 (Path takes longer)
    except OSError:  # it is reported when the images are decoded
        return None
    except ParseError:
        found.skips(True, "damaged tags")
        return None


def embedded_packet(photo: str) -> Element | None:
    """The photo's own XMP, if it has tags or regions."""
    with open(photo, "rb") as file:  # noqa: PTH123
        content = file.read(_REACH)
        if len(content) == _REACH and not content.startswith(b"\xff\xd8"):  # a JPEG has it at the start
            file.seek(-_REACH, os.SEEK_END)
            content += file.read()
    packet = _PACKET.match(content, start) if (start := content.find(b"<x:x")) >= 0 else None
    return fromstring(packet[0]) if packet and any(name.encode() in packet[0] for name in _WITH_NAMES) else None


def _items(packet: Element, name: str) -> list[Element]:
    found = packet.find(f".//{{*}}{name}")
    return [] if found is None else found.findall("*/{*}li")


def field_of(structure: Element, name: str) -> str:
    """XMP may write any field as an attribute or as an element."""
    for element in structure.iter():
        for key, value in (*element.attrib.items(), (element.tag, element.text)):
            if key.endswith("}" + name) and value and value.strip():
                return value.strip()
    return ""


def region_corners(region: Element) -> Sequence[float] | None:
    """As fractions of the stored picture, if the region shows a whole subject."""
    if field_of(region, "Type") in ("Face", "Focus", "BarCode") or (area := region.find(".//{*}Area")) is None:
        return None
    return corners_of([field_of(area, side) for side in "xywh"], CENTRE)


def _tags(packet: Element) -> list[list[str]]:
    """Each hierarchical tag as its parts, without those that are only the parents of another."""
    tags = [(item.text or "").split("|") for item in _items(packet, "hierarchicalSubject")]
    tags = tags or [(item.text or "").split("/") for item in _items(packet, "TagsList")]
    parents = {tuple(tag[:length]) for tag in tags for length in range(1, min(len(tag), 20))}
    return [
        [*tag[:-1], tag[-1].replace(STAND_INS["|"], "|")] for tag in tags if len(tag) > 1 and tuple(tag) not in parents
    ]


def _add_photo(found: Annotations, photo: str, packet: Element, unused: dict[str, set[str]]) -> None:
    names, guesses, facts = {item.text or "" for item in _items(packet, "PersonInImage")}, set(), dict[str, Any]()
    for *parents, name in _tags(packet):
        keys = set(map(header_key, parents))
        if GUESS_TAG in parents:
            guesses.add(name)
        elif any(map(found.names_individuals, parents)) or (not found.identity_key and keys & set(_PARENTS)):
            names.add(name)
        elif keys & set(HEADERS["camera"]):
            facts["cameras"] = name
        elif keys & set(HEADERS["side"]):
            facts["sides"] = name
        elif keys & set(HEADERS["category"]):
            facts["categories"] = name.lower()
        else:
            unused[parents[-1]].add(name)
    boxes = []
    for region in _items(packet, "RegionList"):
        if field_of(region, "Type") == "Face":  # it says who is there, but is no crop of them
            names |= {field_of(region, "Name")} - guesses
        elif corners := region_corners(region):
            boxes.append((corners, field_of(region, "Name"), side_in_remark(field_of(region, "Description"))))
    named = [name for name in sorted(names | guesses) if name.lower() not in _NOBODY and not is_placeholder(name)]
    if named and not any(name for _, name, _ in boxes):  # a phone marks pets unasked
        boxes = []
    for box, name, side in boxes:
        decider = "model" if name in guesses - names else ""
        found.add(photo, box, fractions=True, identities=name, decided_by=decider, **{"sides": side} | facts)
    for name in () if boxes else named or [""]:
        found.add(photo, identities=name, decided_by="" if name in names else "model", **facts)
