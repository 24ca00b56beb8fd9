"""XMP sidecars that carry the rating and the verdict to darktable, digiKam and Lightroom.

A sidecar takes precedence over the photo's embedded metadata, and in darktable `NAME.jpg.xmp` takes precedence over
`STEM.xmp`. So no sidecar is written for a photo that has a rating or a user's sidecar, and a written sidecar repeats
the photo's descriptive metadata.
"""

import hashlib
import os
import re
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from blurseg.io.files import SIGNATURE, open_atomic
from blurseg.io.images import RAW_SUFFIXES
from blurseg.segmentation.result import Segmentation
from blurseg.segmentation.scene import Scene

if TYPE_CHECKING:
    import exiv2

_XMP_RATING_KEYS = ("Xmp.xmp.Rating", "Xmp.MicrosoftPhoto.Rating")
_EXIF_RATING_KEYS = ("Exif.Image.Rating", "Exif.Image.RatingPercent")
_DESCRIPTIVE_KEY = re.compile(
    r"Xmp\.(dc|lr|digiKam|photoshop|iptc|iptcExt|xmpRights|acdsee|mwg-rs|xmp\.Label|darktable\.colorlabels)\b"
)
"""Excludes development settings: those in an exported photo are already applied, and must not be applied again."""
_HIERARCHICAL_KEYWORD_KEYS = ("Xmp.lr.hierarchicalSubject", "Xmp.digiKam.TagsList")
"""Where one is present, importers read it instead of `dc:subject`."""
_BURST_KEYWORDS = {True: "blurseg burst best", False: "blurseg burst other"}
_TOOLKIT_ATTRIBUTE = re.compile(rb'x:xmptk="[^"]*"')

_VERSION_1_TEMPLATE = f"""<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="{SIGNATURE}: {{scene}}, {{rating}}">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmp:Rating="{{rating}}">
   <dc:subject><rdf:Bag><rdf:li>blurseg {{scene}}</rdf:li></rdf:Bag></dc:subject>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
"""
_VERSION_1_SIDECARS = frozenset(
    _VERSION_1_TEMPLATE.format(rating=rating, scene=scene.value).encode()
    for rating, scene in product(range(1, 6), Scene)
)
"""Every sidecar that releases up to 0.4.0 could write. They have no checksum."""


class Verdict(NamedTuple):
    """The part of a `Segmentation` that a sidecar holds."""

    rating: int
    scene: Scene


def write_sidecar(
    path: Path, result: Segmentation | Verdict, photo: Path | None = None, is_burst_best: bool | None = None
) -> bool:
    """Write the sidecar of `photo` to `path`, unless it would replace or override the user's metadata.

    In that case blurseg's unedited sidecars of `photo` in `path.parent` are deleted, since they would override it too.
    `is_burst_best` is None for a photo that is in no burst.

    Returns:
        Whether the sidecar was written.
    """
    from blurseg.io.exiv2_metadata import lock_exiv2

    if photo and path.stem == photo.name and photo.suffix.lower() not in RAW_SUFFIXES:
        # darktable and digiKam list the raw file of a pair separately, and look for a sidecar with its own name.
        for raw in list_raw_paths(photo):
            if not (namesake := path.with_name(raw.name)).exists() or namesake.samefile(raw):
                write_sidecar(path.with_name(f"{raw.name}.xmp"), result, raw, is_burst_best)

    output_sidecars = {path, *(list_sidecar_paths(photo, path.parent) if photo else ())}
    sidecars = output_sidecars.union(list_sidecar_paths(photo, photo.parent) if photo else ())
    # In a separate output directory, a sidecar of the other naming may belong to another photo of the same name.
    own_sidecars = output_sidecars if photo and path.parent.samefile(photo.parent) else {path}
    has_user_sidecar = any(os.path.lexists(sidecar) and not is_unedited_sidecar(sidecar) for sidecar in sidecars)
    with lock_exiv2():
        image = _read_metadata(photo) if photo else None
        # `STEM.xmp` is also the sidecar of a raw file with the same stem.
        raw_paths = list_raw_paths(photo) if photo and path.stem == photo.stem else []
        if has_user_sidecar or _has_rating(image) or any(_has_rating(_read_metadata(raw)) for raw in raw_paths):
            for sidecar in filter(is_unedited_sidecar, own_sidecars):
                sidecar.unlink(missing_ok=True)
            return False
        keywords = [f"blurseg {result.scene.value}"]
        if is_burst_best is not None:
            keywords.append(_BURST_KEYWORDS[is_burst_best])
        packet = _encode_packet(result.rating, keywords, image)
    with open_atomic(path) as file:
        file.write(_add_checksum(packet))
    return True


def encode_embedded_metadata(photo: Path) -> bytes:
    """An unsigned XMP packet with the descriptive metadata of `photo`, and its stars or else the rating 0."""
    from blurseg.io.exiv2_metadata import lock_exiv2

    with lock_exiv2():
        image = _read_metadata(photo)
        sources = [(image.xmpData(), _XMP_RATING_KEYS[0]), (image.exifData(), _EXIF_RATING_KEYS[0])] if image else []
        ratings = (data[key].toString() for data, key in sources if key in data)
        return _encode_packet(next((int(text) for text in ratings if re.fullmatch("[1-5]", text)), 0), [], image)


def read_burst_keyword(path: Path) -> bool | None:
    """The `is_burst_best` with which the sidecar at `path` was written; None if it is not an unedited one."""
    packet = path.read_bytes() if is_unedited_sidecar(path) else b""
    return next((is_best for is_best, keyword in _BURST_KEYWORDS.items() if keyword.encode() in packet), None)


def is_unedited_sidecar(path: Path) -> bool:
    """Whether `path` is byte for byte as blurseg wrote it. A signature is not enough, since an editor may keep it."""
    if path.is_symlink() or not path.is_file():
        return False
    packet = path.read_bytes()
    return packet in _VERSION_1_SIDECARS or (SIGNATURE.encode() in packet and packet == _add_checksum(packet))


def _add_checksum(packet: bytes) -> bytes:
    """Set the `x:xmptk` attribute to the signature and the SHA-256 digest of the rest of `packet`."""
    digest = hashlib.sha256(_TOOLKIT_ATTRIBUTE.sub(b"", packet, count=1)).hexdigest()
    return _TOOLKIT_ATTRIBUTE.sub(f'x:xmptk="{SIGNATURE}: {digest}"'.encode(), packet, count=1)


def list_sidecar_paths(photo: Path, directory: Path) -> list[Path]:
    return [directory / (name + suffix) for name, suffix in product((photo.name, photo.stem), (".xmp", ".XMP"))]


def list_raw_paths(photo: Path) -> list[Path]:
    candidates = (photo.with_suffix(variant) for suffix in RAW_SUFFIXES for variant in (suffix, suffix.upper()))
    return [path for path in candidates if path.is_file()]


def _read_metadata(photo: Path) -> exiv2.Image | None:
    """The embedded metadata, or None if exiv2, which darktable and digiKam use too, cannot parse it."""
    import exiv2

    if not photo.is_file():  # a pipe can be read only once
        return None
    exiv2.LogMsg.setLevel(exiv2.LogMsg.Level.mute)
    try:
        image = exiv2.ImageFactory.open(photo.read_bytes())  # exiv2 would parse a file name as a URL
        image.readMetadata()
    except exiv2.Exiv2Error:
        return None
    return image


def _has_rating(image: exiv2.Image | None) -> bool:
    """Whether the photo has stars or is rejected (-1). Cameras write 0 into every unrated photo."""
    if image is None:
        return False
    containers = ((image.xmpData(), _XMP_RATING_KEYS), (image.exifData(), _EXIF_RATING_KEYS))
    return any(key in data and data[key].toString().strip("0. ") for data, keys in containers for key in keys)


def _encode_packet(rating: int, added_keywords: list[str], image: exiv2.Image | None) -> bytes:
    """An XMP packet with `rating`, `added_keywords` and the descriptive metadata of `image`."""
    import exiv2

    sidecar = exiv2.ImageFactory.create(exiv2.ImageType.xmp)
    properties, keywords = sidecar.xmpData(), []
    if image is not None:
        converter = exiv2.ImageFactory.create(exiv2.ImageType.xmp)  # writing a sidecar converts EXIF and IPTC to XMP
        converter.setExifData(image.exifData())
        converter.setIptcData(image.iptcData())
        converter.writeMetadata()
        for source in (converter.xmpData(), image.xmpData()):
            for datum in source:
                if datum.key() == "Xmp.dc.subject":
                    keywords += _list_items(datum.value())
                elif _DESCRIPTIVE_KEY.match(datum.key()):
                    properties[datum.key()] = datum.value()
    keyword_lists = {
        key: _list_items(properties[key].value()) for key in _HIERARCHICAL_KEYWORD_KEYS if key in properties
    }
    for key, items in (keyword_lists | {"Xmp.dc.subject": keywords}).items():
        array_type = exiv2.XmpProperties.propertyType(exiv2.XmpKey(key))
        properties[key] = exiv2.XmpArrayValue(list(dict.fromkeys([*items, *added_keywords])), array_type)
    properties["Xmp.xmp.Rating"] = str(rating)
    sidecar.writeMetadata()
    return bytes(sidecar.data())


def _list_items(value: exiv2.Value) -> list[str]:
    """The items of an XMP array. Some writers store a single keyword as plain text."""
    import exiv2

    return list(value) if isinstance(value, exiv2.XmpArrayValue) else [value.toString()]
