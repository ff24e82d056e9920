"""Labels from the folders and file names of a user's own collection."""

import re
from pathlib import Path

from crossview.data.dataset import SPLIT_NAMES, Dataset
from crossview.data.listing import Parts, join
from crossview.data.names import clean_name
from crossview.runtime.errors import InputError
from crossview.runtime.progress import counted

_MARKET_STYLE = re.compile(r"(-1|\d+)_c(\d+)(?=[s_.])", re.I)
_CAMERA_NAME = re.compile(r"(cam(era)?|view|cctv)([ _-]?(\d+|[a-z])|[ _-].+|\d.*)|.+[ _-]cam(era)?[ _-]?\d*", re.I)
_SHORT_CAMERA_NAME = re.compile(r"c\d\d?", re.I)
_MANY_IDENTITIES = 10
_USE_A_MANIFEST = "or list the images in a CSV manifest with the columns path, identity and camera."

Labels = dict[str, list[str]]


class UnlabelledError(InputError):
    """The images carry no identities at all."""


def read_folders(root: Path, images: list[Parts]) -> Dataset:
    files = _without_wrappers(images)
    splits, prefix = None, ""
    if all(len(parts) > 1 and parts[0].lower() in SPLIT_NAMES for parts in files):
        splits, prefix = [SPLIT_NAMES[parts[0].lower()] for parts in files], "split/"
        files = [parts[1:] for parts in files]
    layout, labels = _read_levels(root, images, files)
    return Dataset.from_columns(join(root, images), splits=splits, layout=prefix + layout, **labels)


def _are_cameras(names: set[str]) -> bool:
    return all(_CAMERA_NAME.fullmatch(name) for name in names)


def _without_wrappers(files: list[Parts]) -> list[Parts]:
    """Drop the folders that hold everything, unless they name the one split, camera or identity."""
    while min(map(len, files)) > 2 and len(top := {parts[0] for parts in files}) == 1:
        if files[0][0].lower() in SPLIT_NAMES or _are_cameras(top):
            break
        if len(files[0]) == 3 and _are_cameras({parts[1] for parts in files}):
            break
        files = [parts[1:] for parts in files]
    return files


def _read_levels(root: Path, images: list[Parts], files: list[Parts]) -> tuple[str, Labels]:
    depths = [len(parts) for parts in files]
    usual = max(set(depths), key=depths.count)
    if named := _from_names(files):
        return "Market-style names", named
    if len(set(depths)) > 1:
        odd = next(row for row, depth in enumerate(depths) if depth != usual)
        raise InputError(
            f"{root.joinpath(*images[odd])} does not lie as deep as most images, such as "
            f"{root.joinpath(*images[depths.index(usual)])}. "
            f"Move or remove {counted(len(depths) - depths.count(usual), 'such image')}, {_USE_A_MANIFEST}"
        )
    levels = [[clean_name(name) for name in level] for level in list(zip(*files, strict=True))[:-1]]
    if not levels or (len(levels) == 1 and _are_cameras(set(levels[0]))):
        raise UnlabelledError(
            f"The images in {root} have no identities{': its folders are cameras' if levels else ''}. "
            f"Put each individual in a folder of its own, {_USE_A_MANIFEST}"
        )
    if len(levels) > 3:
        raise InputError(
            f"The folders in {root} nest deeper than identity/camera/track. Flatten them, {_USE_A_MANIFEST}"
        )
    order = ["identity", "camera", "track"][: len(levels)]
    if len(levels) > 1 and _cameras_come_first(root, levels[0], levels[1]):
        order[:2] = "camera", "identity"
    columns = {"identity": "identities", "camera": "cameras", "track": "tracks"}
    return "/".join([*order, "image"]), {columns[name]: level for name, level in zip(order, levels, strict=True)}


def _from_names(files: list[Parts]) -> Labels | None:
    """Labels from names like 0007_c2s1_x.jpg, unless the folders say otherwise."""
    names = [name for parts in files if (name := _MARKET_STYLE.match(parts[-1]))]
    if len(names) < len(files):
        return None
    identities, cameras = [name[1] for name in names], [str(int(name[2])) for name in names]
    folders = [parts[0] if len(parts) > 1 else "" for parts in files]
    if len(set(folders)) > 1 and not _are_cameras(set(folders)):
        if not len(set(folders)) == len(set(identities)) == len(set(zip(folders, identities, strict=True))):
            return None  # such as alice/001_c1.jpg, where the number counts frames
        identities = [clean_name(folder) for folder in folders]
    return {"identities": identities, "cameras": cameras}


def _cameras_come_first(root: Path, outer: list[str], inner: list[str]) -> bool:
    outer_names, inner_names = set(outer), set(inner)
    if _are_cameras(outer_names) != _are_cameras(inner_names):
        return _are_cameras(outer_names)
    if len(inner_names) < len(outer_names):
        return False
    if all(_SHORT_CAMERA_NAME.fullmatch(name) for name in outer_names) and len(outer_names) < len(inner_names):
        return True
    # Inner names that never recur are visits or clips: as identities, nobody would be seen twice.
    if len(outer_names) >= _MANY_IDENTITIES and len(set(zip(outer, inner, strict=True))) == len(inner_names):
        return False
    raise InputError(
        f"Cannot tell whether {root} is identity/camera/image or camera/identity/image: it has "
        f"{len(outer_names)} outer folders (such as {outer[0]}) and {len(inner_names)} inner names (such as "
        f"{inner[0]}). Start the names of the camera folders with 'cam_', {_USE_A_MANIFEST}"
    )
