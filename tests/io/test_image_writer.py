"""`save_image` keeps pixels, metadata, permissions and the source file. ExifTool is the independent reader."""

import io
import json
import os
import shutil
import stat
import struct
import subprocess

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

from blurseg import InputError, read_image
from blurseg.io import image_writer
from blurseg.io.files import SIGNATURE
from blurseg.io.image_writer import save_image
from blurseg.io.images import read_image_with_metadata
from blurseg.io.metadata import Cicp, ImageMetadata, ImageWithMetadata

RAMP = np.dstack(np.broadcast_arrays(np.linspace(0, 1, 96), np.linspace(0, 1, 64)[:, None], 0.5))
RGB = read_image(RAMP)
SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
OUTPUT_FORMATS = {"png": "PNG", "JPG": "JPEG", "tif": "TIFF", "webp": "WEBP", "heic": "HEIF"}
PQ = Cicp(primaries=9, transfer=16)


def run_exiftool(*arguments):
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not installed")
    return subprocess.run(["exiftool", *map(str, arguments)], capture_output=True, check=True).stdout


def read_tags(*paths):
    return json.loads(run_exiftool("-json", "-G0", "-n", *paths))


def copy_image(source, target, **options):
    save_image(read_image_with_metadata(source), target, **options)
    return target


@pytest.fixture
def source(tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "source.jpg")
    return path


@pytest.mark.parametrize("suffix", OUTPUT_FORMATS)
@pytest.mark.parametrize("channels", [0, [0], [0, 1, 2], [0, 1, 2, 2]])
@pytest.mark.parametrize("pixels", [RGB, RGB.astype(np.uint16) * 257, RAMP], ids=lambda pixels: pixels.dtype.name)
def test_format_follows_suffix(tmp_path, pixels, channels, suffix):
    path = copy_image(pixels[..., channels], tmp_path / f"copy.{suffix}")
    assert np.abs(read_image(path) - read_image(pixels[..., channels]).astype(int)).mean() < 1
    if suffix == "tif":
        assert tifffile.imread(path).shape == pixels[..., channels].squeeze().shape
    else:
        with Image.open(path) as saved:
            assert saved.format == OUTPUT_FORMATS[suffix]


@pytest.mark.parametrize("format_name", ["png", "tiff"])
@pytest.mark.parametrize("channel_count", [1, 3, 4])
def test_sixteen_bits_round_trip_exactly(format_name, channel_count):
    pixels = np.random.default_rng(0).integers(0, 65536, (40, 50, channel_count), np.uint16).squeeze()
    buffer = copy_image(pixels, io.BytesIO(), format_name=format_name)
    np.testing.assert_array_equal(read_image_with_metadata(buffer).pixels, pixels)


@pytest.mark.parametrize("name", ["copy.gif", "copy.avif", "copy"])
def test_unsupported_suffix_is_rejected(tmp_path, name):
    with pytest.raises(InputError, match="must be one of png, jpg"):
        copy_image(RGB, tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_open_file_takes_format_from_argument_then_name(tmp_path):
    with (tmp_path / "copy.jpg").open("wb") as file:
        assert not copy_image(RGB, file).closed
    assert Image.open(io.BytesIO((tmp_path / "copy.jpg").read_bytes())).format == "JPEG"
    assert Image.open(copy_image(RGB, io.BytesIO())).format == "PNG"
    assert Image.open(copy_image(RGB, io.BytesIO(), format_name="TIFF")).format == "TIFF"
    with pytest.raises(InputError, match="binary mode"):
        copy_image(RGB, io.StringIO())


@pytest.mark.parametrize("source_suffix", ["jpg", "png", "tif", "webp", "heic", "avif"])
def test_metadata_survives_in_each_format(tmp_path, source_suffix):
    Image.fromarray(RGB).save(source := tmp_path / f"source.{source_suffix}", icc_profile=SRGB_PROFILE)
    expected = {
        "EXIF:Model": "Box camera",
        "EXIF:ISO": 800,
        "EXIF:GPSAltitude": 12,
        "XMP:Rating": 4,
        "XMP:Rights": "© Zoë <b>",
        "XMP:Subject": ["harbor", "night"],
    }
    iptc = (
        {"IPTC:Keywords": ["harbor", "night"], "IPTC:City": "Malmö", "IPTC:DateCreated": "2026:05:04"}
        if source_suffix in "jpg png tif"
        else {}
    )
    assignments = [f"-{key}={item}" for key, value in (expected | iptc).items() for item in np.atleast_1d(value)]
    run_exiftool("-overwrite_original", *assignments, "-EXIF:Orientation#=6", "-XMP:Orientation#=6", source)

    paths = [copy_image(source, tmp_path / f"copy.{suffix}") for suffix in OUTPUT_FORMATS]
    for path, tags in zip(paths, read_tags(*paths), strict=True):
        assert {key: tags.get(key) for key in expected} == expected, path.name
        assert (tags.get("EXIF:Orientation", 1), tags.get("XMP:Orientation", 1)) == (1, 1)
        assert "ExifTool:Warning" not in tags
        if iptc and path.suffix in (".webp", ".heic"):
            assert tags["XMP:City"] == "Malmö"
        else:
            assert {key: tags.get(key) for key in iptc} == iptc
        assert read_image_with_metadata(path).metadata.icc_profile == SRGB_PROFILE
        assert np.abs(read_image(path) - read_image(source).astype(int)).mean() < 2
    assert SIGNATURE.encode() in paths[0].read_bytes()[:256]


def test_pil_image_keeps_xmp_and_iptc(source):
    run_exiftool("-overwrite_original", "-XMP:Rating=4", "-IPTC:City=Oslo", source)
    with Image.open(source) as image:
        (tags,) = read_tags(copy_image(image, source.with_suffix(".png")))
    assert (tags["XMP:Rating"], tags["IPTC:City"]) == (4, "Oslo")


def test_big_endian_bigtiff_keeps_metadata():
    xmp = (
        b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        b'<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"/></rdf:RDF></x:xmpmeta>'
    )
    iptc = b"\x1c\x02\x5a\0\x07Utrecht"
    tags = [(700, "B", len(xmp), xmp), (33723, "I", 3, iptc), (272, "s", 0, "Box camera")]
    tifffile.imwrite(buffer := io.BytesIO(), RGB, bigtiff=True, byteorder=">", extratags=tags, resolution=(300, 300))
    metadata = read_image_with_metadata(copy_image(buffer, io.BytesIO(), format_name="tiff")).metadata
    assert metadata.dpi == (300, 300)
    assert iptc in metadata.iptc
    assert b'Rating="4"' in metadata.xmp
    assert b"Box camera" in metadata.exif


@pytest.mark.parametrize("format_name", OUTPUT_FORMATS)
@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
def test_malformed_xmp_and_exif_do_not_prevent_saving(source, format_name):
    run_exiftool("-overwrite_original", "-IPTC:City=Oslo", source)
    iptc = read_image_with_metadata(source).metadata.iptc
    image = ImageWithMetadata(RGB, ImageMetadata(xmp=b"<x:xmpmeta \xff", exif=b"II*\0\xff\xff\xff\0", iptc=iptc))
    save_image(image, path := source.with_name(f"copy.{format_name}"))
    assert b"Oslo" in run_exiftool("-City", path)
    if format_name == "JPG":
        assert b"Oslo" in read_image_with_metadata(path).metadata.iptc


def test_stale_exif_thumbnail_is_removed(source):
    shutil.copy(source, thumbnail := source.with_name("thumbnail.jpg"))
    run_exiftool("-overwrite_original", f"-ThumbnailImage<={thumbnail}", source)
    before, after = read_tags(source, copy_image(source, source.with_name("copy.jpg")))
    assert "EXIF:ThumbnailImage" in before
    assert "EXIF:ThumbnailImage" not in after


@pytest.mark.parametrize("suffix", ["png", "heic"])
def test_ten_bit_pq_avif_keeps_depth_and_transfer(tmp_path, suffix):
    samples = np.rint(RAMP * 1023).astype(np.uint16)
    encoded = imagecodecs.avif_encode(samples, bitspersample=10, primaries=9, transfer=16, speed=10)
    path = copy_image(encoded, tmp_path / f"copy.{suffix}")
    copy = read_image_with_metadata(path)
    assert copy.metadata.cicp == PQ
    if suffix == "png":
        np.testing.assert_array_equal(np.rint(copy.pixels / 65535 * 1023), samples)
    else:
        assert copy.metadata.bit_depth == 10
        assert np.abs(copy.pixels / 65535 - RAMP).mean() < 0.002
    tags = {key.partition(":")[2]: value for key, value in read_tags(path)[0].items()}
    assert (tags["ColorPrimaries"], tags["TransferCharacteristics"]) == (9, 16)


@pytest.mark.parametrize("suffix", ["jpg", "tif", "webp"])
def test_pq_is_not_saved_to_format_without_code_points(tmp_path, suffix):
    with pytest.raises(InputError, match=r"transfer 16.*PNG or HEIC"):
        save_image(ImageWithMetadata(RGB, ImageMetadata(cicp=PQ)), tmp_path / f"copy.{suffix}")


def test_png_keeps_gamma_chromaticity_and_text():
    chunks, source = PngImagePlugin.PngInfo(), io.BytesIO()
    chunks.add(b"gAMA", struct.pack(">I", 100_000))
    chunks.add(b"cHRM", struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000))
    chunks.add_text("Copyright", "Zoë 📷")
    Image.fromarray(RGB).save(source, "PNG", pnginfo=chunks, dpi=(300, 300))
    assert Image.open(copy_image(source, io.BytesIO())).info == Image.open(source).info | {"Comment": SIGNATURE}

    jpeg = Image.open(copy_image(source, io.BytesIO(), format_name="jpeg"))
    displayed = ImageCms.profileToProfile(jpeg, io.BytesIO(jpeg.info["icc_profile"]), io.BytesIO(SRGB_PROFILE))
    assert displayed.getpixel((48, 32))[2] == pytest.approx(188, abs=2)  # linear 0.5 in sRGB


@pytest.mark.parametrize("format_name", ["png", "tiff", "jpeg", "heic"])
def test_gray_profile_survives_with_alpha(format_name):
    profile, source = imagecodecs.cms_profile("gray", gamma=1.8), io.BytesIO()
    Image.fromarray(RGB[..., :2]).save(source, "PNG", icc_profile=profile)
    if format_name == "heic":
        with pytest.raises(InputError, match="gray ICC profile"):
            copy_image(source, io.BytesIO(), format_name=format_name)
    else:
        copy = copy_image(source, io.BytesIO(), format_name=format_name)
        assert read_image_with_metadata(copy).metadata.icc_profile == profile
        assert np.abs(read_image(copy) - read_image(source).astype(int)).mean() < 1


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize("open_source", [str, Image.open, lambda path: path.open("rb")], ids=["path", "pil", "file"])
def test_source_is_overwritten_only_on_request(source, open_source, link):
    target, original_bytes = source.with_name("link.jpg") if link else source, source.read_bytes()
    if link:
        link(source, target)
    image = read_image_with_metadata(opened := open_source(source))
    if not isinstance(opened, str):
        opened.close()
    with pytest.raises(InputError, match="overwrite=True"):
        save_image(image, target)
    with target.open("r+b") as file, pytest.raises(InputError, match="overwrite=True"):
        save_image(image, file)
    assert source.read_bytes() == original_bytes
    save_image(image, target, overwrite=True)
    assert target.read_bytes() != original_bytes
    assert target.is_symlink() == (link is os.symlink)


@pytest.mark.parametrize(("source_mode", "expected_mode"), [(0o600, 0o600), (0o440, 0o640), (0o777, 0o644)])
def test_permissions_are_restricted_before_first_byte(source, monkeypatch, request, source_mode, expected_mode):
    previous_umask = os.umask(0o022)
    request.addfinalizer(lambda: os.umask(previous_umask))
    fchmod, sizes = os.fchmod, []

    def record_size(descriptor, mode):
        sizes.append(os.fstat(descriptor).st_size)
        fchmod(descriptor, mode)

    monkeypatch.setattr(image_writer.os, "fchmod", record_size)
    source.chmod(source_mode)
    assert stat.S_IMODE(copy_image(source, source.with_suffix(".tif")).stat().st_mode) == expected_mode
    assert not any(sizes)


def test_replacing_private_file_keeps_it_private(source):
    (target := source.with_suffix(".png")).touch(0o600)
    assert stat.S_IMODE(copy_image(source, target).stat().st_mode) == 0o600
