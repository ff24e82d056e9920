"""The labels that a user's own folders and file names give to the pictures in them."""

import os
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from crossview.data.dataset import Dataset, text_column
from crossview.data.files.listing import Parts, join
from crossview.data.folders.file_names import cameras_in_names, identities_in_names, may_count_frames
from crossview.data.folders.layouts import DoubtfulLayoutError, Tree, parse_layout, some
from crossview.data.folders.words import PLAIN, date_in, doubt_about, level_kind, split_in
from crossview.data.names import identity_name
from crossview.runtime.errors import InputError
from crossview.runtime.messages import Hint
from crossview.runtime.progress import counted, log

_COLUMNS = {"identity": "identities", "camera": "cameras", "track": "tracks", "split": "splits", "date": "times"}
_COLUMNS |= {"side": "sides"}


@dataclass(frozen=True)
class Folder:
    """A folder that the user gave, and the pictures under it."""

    root: Path
    images: list[Parts]

    @property
    def name(self) -> str:
        return self.absolute.name

    @property
    def absolute(self) -> Path:
        return Path(os.path.abspath(self.root))  # noqa: PTH100 (a link's own name counts, not its target's)

    def labelled(self, layout: str | None) -> Dataset:
        """A row for each picture. Without a `layout`, the structure decides, and may give no identities.

        A `layout` names the levels from the top. With one level too many, it starts at the folder's own name.
        """
        folders = [parts[:-1] for parts in self.images]
        if layout is None:
            roles = inferred_layout([self])
        else:
            roles, deepest = parse_layout(layout), max(map(len, folders))
            if len(roles) == deepest + 1:
                folders = [(self.name, *parts) for parts in folders]
            self._refuse_odd_depths(folders, range(len(roles), deepest + 2), f"the layout {layout}")
        read = {parts: self._labels(parts, roles) for parts in set(folders)}
        columns = {column: [read[parts].get(role, "") for parts in folders] for role, column in _COLUMNS.items()}
        if layout is None and "camera" not in roles:
            columns["cameras"] = cameras_in_names([parts[-1] for parts in self.images])
        name = "/".join([*roles, "image"]) if roles else Dataset.layout
        return _with_a_gallery(Dataset.from_columns(join(self.root, self.images), layout=name, **columns))

    def labelled_by_file_names(self) -> Dataset | None:
        """From names like 0007_c2s1_x.jpg. Folders add only splits, or the names of exactly those numbers."""
        names = [parts[-1] for parts in self.images]
        if not (identities := identities_in_names(names)):
            return None
        splits = [next(filter(None, map(split_in, parts[-2::-1])), "") for parts in self.images]
        for level in zip(*(parts[:-1] for parts in self.images), strict=False):
            if len(folders := set(level)) > 1 and level_kind(folders) == PLAIN and not any(map(split_in, folders)):
                if len(folders) == len(set(identities)) == len(set(zip(level, identities, strict=True))):
                    identities = identities if doubt_about(folders) else list(level)
                elif may_count_frames(names):  # such as alice/001_c1.jpg
                    return None
        layout = "split/" * any(splits) + "Market-style names"
        paths, cameras = join(self.root, self.images), cameras_in_names(names)
        return _with_a_gallery(Dataset.from_columns(paths, identities, cameras, splits=splits, layout=layout))

    def tree(self, with_own_name: bool = False) -> Tree:
        """Its pictures, but for those in a folder called unknown. They must lie equally deep."""
        known = [parts for parts in self.images if not _is_unknown(parts[:-1])] or self.images
        depth = Counter(map(len, known)).most_common(1)[0][0]
        usual = f"most images, such as {self.root.joinpath(*next(parts for parts in known if len(parts) == depth))}"
        self._refuse_odd_depths([parts[:-1] for parts in self.images], range(depth - 1, depth), usual)
        top = (self.name,) if with_own_name else ()
        return Tree(str(self.root), [top + parts[:-1] for parts in known], join(self.root, known))

    def _refuse_odd_depths(self, folders: list[Parts], depths: range, usual: str) -> None:
        if odd := [row for row, parts in enumerate(folders) if len(parts) not in depths and not _is_unknown(parts)]:
            raise DoubtfulLayoutError(
                f"{self.root.joinpath(*self.images[odd[0]])} does not lie as deep as {usual}.",
                f"Move or remove {counted(len(odd), 'such image')}, or list the images in a manifest.",
                Hint("If folder names mean nothing", option="--layout none"),
            )

    def _labels(self, parts: Parts, roles: list[str]) -> dict[str, str]:
        """Levels of the same role are joined, as in site_1/cam_2 or 2026/03/01."""
        named = {role: [name for name, its in zip(parts, roles, strict=False) if its == role] for role in set(roles)}
        labels = {role: "/".join(names) for role, names in named.items()}
        if _is_unknown(tuple(named.get("identity", ()))):
            labels["identity"] = ""
        if dates := named.get("date"):
            labels["date"] = date_in(dates[-1]) or date_in("-".join(dates))
            if roles == ["identity", "camera", "date"] and labels["identity"]:
                labels["track"] = dates[0]  # the third level of identity/camera/track, named by its time
        if splits := named.get("split"):
            if not (split := split_in(splits[-1])) and not _is_unknown(parts):
                raise InputError(f"{self.root} has the split {splits[-1]!r}. Use train, val, query, gallery or test.")
            labels["split"] = split
        return labels


def inferred_layout(folders: list[Folder]) -> list[str]:
    """The roles of the levels in one folder, or in several from their own names on. It says which names it took."""
    trees = [folder.tree(with_own_name=len(folders) > 1) for folder in folders]
    parts, paths = [row for tree in trees for row in tree.folders], [path for tree in trees for path in tree.paths]
    tree = trees[0] if len(trees) == 1 else Tree("the command", parts, paths)
    if "identity" in (roles := tree.layout()):
        taken = {"individuals": tree.names[roles.index("identity")]}
        taken |= {"cameras": tree.names[roles.index("camera")]} if "camera" in roles else {}
        said = " and ".join(f"{some(names)} for {what}" for what, names in taken.items())
        log.info("Taking the folders %s. %s", said, Hint("If that is wrong", option="--layout"))
    elif lone := [level for level, role in enumerate(roles) if role == "*" and tree.kinds[level] == PLAIN]:
        layout = "/".join([*roles[: lone[-1]], "identity", *roles[lone[-1] + 1 :]])
        hint = Hint("If it is one", option=f"--layout '{layout}'")
        log.warning("The lone folder %s is not taken for an individual. %s", some(tree.names[lone[-1]]), hint)
    return roles


def shared_layout(folders: list[Folder]) -> str | None:
    """For several folders that each may be one individual's or one camera's, the layout from their own names on."""
    names = {folder.name for folder in folders}
    if len(names) < 2 or not any(map(identity_name, names)):
        return None
    known = [folder for folder in folders if identity_name(folder.name)]
    trees = [folder.tree() for folder in known]
    if len({len(tree.names) for tree in trees}) > 1 or len(known) < 2:
        return None
    if all(tree.fits_in_an_individual for tree in trees):
        # What `people/*` gives lies side by side. Any other folders of loose pictures are just piles.
        is_pile = not trees[0].names and len({folder.absolute.parent for folder in folders}) > 1
        return None if is_pile else "/".join(inferred_layout(known))
    inner = Counter(name for tree in trees for name in tree.names[0])
    if len(trees[0].names) == 1 and max(inner.values()) > 1 and not doubt_about(names):
        raise DoubtfulLayoutError(
            f"Cannot tell whether {some(names)} or the folders in them, {some(inner)}, are the individuals.",
            Hint("For the first", option="--layout identity/camera"),
            Hint("For the second", option="--layout '*/identity'"),
        )
    return None


def with_folder_labels(dataset: Dataset, root: Path, layout: str) -> Dataset:
    """A table with its empty columns filled from the folders under `root`. A name holds only for a photo's one box."""
    top, files = Path(os.path.abspath(root)), [os.path.abspath(file) for file in dataset.detections.files]  # noqa: PTH100
    if outside := [file for file in files if not Path(file).is_relative_to(top)]:
        raise InputError(
            f"The layout starts from {root}, but {outside[0]} lies outside it.",
            Hint("To start elsewhere", option="--images FOLDER"),
        )
    named = Folder(root, [Path(file).relative_to(top).parts for file in files]).labelled(layout)
    empty = [name for name in _COLUMNS.values() if (getattr(dataset, name) == "").all()]
    columns = {name: getattr(named, name) for name in empty}
    rows_of_photo = Counter(dataset.photos.tolist())
    is_alone = np.array([not photo or rows_of_photo[photo] == 1 for photo in dataset.photos.tolist()])
    for name in {"identities", "tracks", "sides"} & columns.keys():
        columns[name] = np.where(is_alone, columns[name], "")
    if "identities" in columns and (lost := int((columns["identities"] != named.identities).sum())):
        log.warning(
            "Left %s unlabelled: their photos have several, and a folder names only one.", counted(lost, "box", "boxes")
        )
    return replace(dataset, **columns)


def _is_unknown(parts: Parts) -> bool:
    return any(not identity_name(name) for name in parts)


def _with_a_gallery(dataset: Dataset) -> Dataset:
    """Queries are searched among the test images if there is no gallery."""
    splits = dataset.splits.tolist()
    if "query" not in splits or "gallery" in splits:
        return dataset
    return replace(dataset, splits=text_column(["gallery" if split == "test" else split for split in splits]))
