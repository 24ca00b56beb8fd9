import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import exiv2
import pytest
from helpers import STORED, list_files
from PIL import Image

from blurseg.exports.picks import Pick, PickWriter
from blurseg.exports.xmp import write_sidecar
from blurseg.segmentation.scene import Scene

RESULT = SimpleNamespace(rating=1, scene=Scene.SHAKE)
PHOTO = Path("a.jpg")
SIDECARS = [Path("a.jpg.xmp"), Path("a.xmp")]


@pytest.fixture(autouse=True)
def working_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def write_photo(path, metadata=None):
    Image.new("RGB", (64, 48), "gray").save(path, "TIFF" if path.suffix in (".DNG", ".NEF") else None)
    image = exiv2.ImageFactory.open(str(path))
    containers = {"Xmp": image.xmpData(), "Exif": image.exifData(), "Iptc": image.iptcData()}
    image.readMetadata()
    for key, value in (metadata or {}).items():
        containers[key.partition(".")[0]][key] = value
    image.writeMetadata()


def read_rating(path):
    return int(ElementTree.parse(path).find(".//{*}Description").get("{http://ns.adobe.com/xap/1.0/}Rating"))


def test_run_rates_sharp_subjects_high_and_keeps_user_sidecars(cli, sample):
    Path("photos/day").mkdir(parents=True)
    for name in ("object", "day/pan", "shake", "shallow_focus"):
        Image.fromarray(sample(Path(name).name).image).save(f"photos/{name}.png", compress_level=1)
    originals = {path: path.read_bytes() for path in Path("photos").rglob("*.png")}
    user_sidecar, edited_sidecar = Path("photos/object.png.xmp"), Path("photos/shake.png.xmp")
    user_sidecar.write_text("mine")
    cli("run", "photos", "--save", "xmp", "-o", "photos")
    assert read_rating(edited_sidecar) <= 2
    assert min(read_rating("photos/day/pan.png.xmp"), read_rating("photos/shallow_focus.png.xmp")) >= 4

    edited = re.sub(r'Rating="\d"', 'Rating="5" xmp:Label="Red"', edited_sidecar.read_text())
    edited_sidecar.write_text(edited)
    process = cli("run", "photos", "--save", "xmp", "-o", "photos")
    assert (process.returncode, process.stderr.count(".png.xmp: ")) == (0, 2)
    assert (user_sidecar.read_text(), edited_sidecar.read_text()) == ("mine", edited)
    assert len(list_files("photos")) == 8
    assert originals == {path: path.read_bytes() for path in originals}


@pytest.mark.parametrize("stored_name", [None, "moving.xmp", "sharp.xmp"])
def test_sidecar_is_replaced_only_until_its_rating_is_edited(stored_name):
    write_photo(PHOTO)
    sidecar = Path("a.xmp")
    assert write_sidecar(sidecar, SimpleNamespace(rating=4, scene=Scene.PAN), PHOTO)
    if stored_name:
        shutil.copyfile(STORED / "journal-1/out" / stored_name, sidecar)
    unedited = sidecar.read_text()
    assert write_sidecar(sidecar, RESULT, PHOTO)
    assert read_rating(sidecar) == 1
    sidecar.write_text(re.sub(r'Rating="\d"', 'Rating="3"', unedited))
    assert not write_sidecar(sidecar, RESULT, PHOTO)
    assert read_rating(sidecar) == 3


@pytest.mark.parametrize("sidecar", SIDECARS, ids=str)
@pytest.mark.parametrize(
    ("key", "value"),
    [("Xmp.xmp.Rating", "4"), ("Xmp.xmp.Rating", "-1"), ("Exif.Image.Rating", "2"), ("Exif.Image.RatingPercent", "50")],
)
def test_embedded_rating_wins_and_removes_earlier_sidecars(sidecar, key, value):
    write_photo(PHOTO, {key: "0"})
    assert all(write_sidecar(path, RESULT, PHOTO) for path in SIDECARS)
    write_photo(PHOTO, {key: value})
    assert not write_sidecar(sidecar, RESULT, PHOTO)
    assert list_files(".") == ["a.jpg"]


def test_rated_photo_keeps_sidecar_of_another_photo_in_output_directory():
    write_photo(PHOTO, {"Xmp.xmp.Rating": "4"})
    Path("out").mkdir()
    assert write_sidecar(Path("out/a.xmp"), RESULT)
    assert not write_sidecar(Path("out/a.jpg.xmp"), RESULT, PHOTO)
    assert list_files("out") == ["a.xmp"]


@pytest.mark.parametrize("user_name", ["a.xmp", "a.XMP", "a.jpg.xmp"])
@pytest.mark.parametrize("name", ["a.xmp", "a.jpg.xmp", "out/a.jpg.xmp"])
def test_user_sidecar_of_either_naming_is_not_shadowed(name, user_name):
    write_photo(PHOTO)
    Path("out").mkdir()
    Path(user_name).write_text("mine")
    assert not write_sidecar(Path(name), RESULT, PHOTO)
    assert (set(list_files(".")), Path(user_name).read_text()) == ({"a.jpg", user_name}, "mine")


def test_lightroom_sidecar_does_not_override_rating_of_raw_file():
    write_photo(PHOTO)
    write_photo(Path("a.DNG"), {"Xmp.xmp.Rating": "5"})
    assert [write_sidecar(path, RESULT, PHOTO) for path in SIDECARS] == [True, False]


def test_raw_file_of_a_pair_gets_its_own_sidecar_unless_it_is_rated():
    for name, metadata in (("a.jpg", {}), ("a.NEF", {}), ("a.DNG", {"Xmp.xmp.Rating": "5"})):
        write_photo(Path(name), metadata)
    assert write_sidecar(Path("a.jpg.xmp"), RESULT, PHOTO, is_burst_best=True)
    assert (read_rating("a.NEF.xmp"), Path("a.DNG.xmp").exists()) == (RESULT.rating, False)
    assert "blurseg burst best" in Path("a.NEF.xmp").read_text()


def test_photo_without_metadata_support_gets_sidecar(capfd):
    Image.new("RGB", (8, 8)).save("a.ppm")
    assert write_sidecar(Path("a.ppm.xmp"), RESULT, Path("a.ppm"))
    assert (read_rating("a.ppm.xmp"), capfd.readouterr().err) == (1, "")


def test_sidecar_repeats_keywords_and_credits_but_not_development_settings():
    metadata = {"Xmp.dc.subject": "<é&>", "Iptc.Application2.Keywords": "dog", "Exif.Image.Copyright": "Me"}
    write_photo(PHOTO, metadata | {"Xmp.crs.Exposure": "1"})
    assert write_sidecar(SIDECARS[0], RESULT, PHOTO)
    tree = ElementTree.parse(SIDECARS[0])
    assert {item.text for item in tree.iterfind(".//{*}subject//{*}li")} == {"<é&>", "dog", "blurseg shake"}
    assert tree.findtext(".//{*}rights//{*}li") == "Me"
    assert "Exposure" not in SIDECARS[0].read_text()


@pytest.mark.skipif(not shutil.which("darktable-cli"), reason="darktable is not installed")
def test_darktable_imports_rating_and_keywords(tmp_path):
    Path("photos").mkdir()
    for name, metadata, rating in (
        ("one_star", {}, 1),
        ("tagged", {"Xmp.dc.subject": "dog", "Xmp.lr.hierarchicalSubject": "pets|dog", "Xmp.dc.title": "Rex"}, 4),
        ("user_rated", {"Xmp.xmp.Rating": "5"}, 2),
        ("lightroom", {}, 3),
    ):
        photo = Path(f"photos/{name}.jpg")
        write_photo(photo, metadata)
        sidecar = photo.with_suffix(".xmp" if name == "lightroom" else ".jpg.xmp")
        write_sidecar(sidecar, SimpleNamespace(rating=rating, scene=Scene.SHAKE), photo)
    write_photo(Path("photos/rejected.jpg"))
    PickWriter(["xmp"]).apply_pick(Pick(Path("photos/rejected.jpg"), is_kept=False, rating=3, capture_time=None))
    command = ["darktable-cli", tmp_path / "photos", tmp_path / "$(FILE_NAME).jpg", "--core", "--disable-opencl"]
    command += ["--configdir", tmp_path, "--cachedir", tmp_path, "--library", tmp_path / "library.db"]
    subprocess.run(command, check=True, capture_output=True, timeout=120)

    with closing(sqlite3.connect("library.db")) as library:
        ratings = dict(library.execute("SELECT filename, flags & 7 FROM images WHERE NOT flags & 8"))
        rejected = library.execute("SELECT filename FROM images WHERE flags & 8").fetchall()
        titles = library.execute("SELECT value FROM meta_data").fetchall()
    assert ratings == {"one_star.jpg": 1, "tagged.jpg": 4, "user_rated.jpg": 5, "lightroom.jpg": 3}
    assert rejected == [("rejected.jpg",)]
    assert ("Rex",) in titles
    # darktable-cli keeps tag names in memory only, so they are read from the exported photos.
    for name in ("one_star", "tagged", "lightroom"):
        assert b"<rdf:li>blurseg shake</rdf:li>" in Path(f"{name}.jpg").read_bytes()
    assert b"<rdf:li>dog</rdf:li>" in Path("tagged.jpg").read_bytes()
