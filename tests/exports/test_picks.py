import json
from pathlib import Path
from xml.etree import ElementTree

import exiv2
import pytest
from helpers import list_files
from PIL import ExifTags, Image

from blurseg.exports.xmp import Verdict, write_sidecar
from blurseg.segmentation.scene import Scene

USER_SIDECAR = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
 <!-- a comment -->
 <rdf:Description rdf:about="" xmlns:xap="http://ns.adobe.com/xap/1.0/" xmlns:my="urn:my/" my:note="a&#10;é&amp;" {}>
  <my:history><rdf:Seq><rdf:li my:operation="crop"/></rdf:Seq></my:history>{}
 </rdf:Description>
</rdf:RDF></x:xmpmeta>
<?xpacket end="w"?>"""


@pytest.fixture(autouse=True)
def photo_file(cli):
    Path("photos").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "Me"
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2026:05:01 10:00:00"
    Image.new("RGB", (16, 16)).save("photos/a.jpg", exif=exif)


def write_picks(*changes, **header):
    picks = [{"photo": "a.jpg", "pick": "reject", "rating": 4} | change for change in changes]
    document = {"format": "blurseg picks", "version": 1, "directory": "photos", "picks": picks}
    Path("picks.json").write_text(json.dumps(document | header))
    return "picks.json"


def read_properties(path):
    image = exiv2.ImageFactory.open(Path(path).read_bytes())
    image.readMetadata()
    return {datum.key(): datum.toString() for datum in image.xmpData()}


def test_picks_create_sidecars_that_a_later_run_keeps(cli):
    assert cli("picks", write_picks({}), "--save", "xmp,xmp-lightroom").returncode == 0
    for name in ("photos/a.jpg.xmp", "photos/a.xmp"):
        assert {("Xmp.xmp.Rating", "-1"), ("Xmp.dc.creator", "Me")} <= read_properties(name).items()
    cli("picks", write_picks({"pick": "keep"}))
    assert not write_sidecar(Path("photos/a.xmp"), Verdict(1, Scene.SHAKE), Path("photos/a.jpg"))
    assert {("Xmp.xmp.Rating", "4"), ("Xmp.dc.subject", "blurseg keep")} <= read_properties("photos/a.xmp").items()
    cli("picks", write_picks({}))
    assert "blurseg keep" not in Path("photos/a.xmp").read_text()


@pytest.mark.parametrize("pick", ["keep", "reject"])
@pytest.mark.parametrize("rating_markup", [('xap:Rating="2"', ""), ("", "<xap:Rating>2</xap:Rating>"), ("", "")])
def test_user_sidecar_keeps_its_other_content(cli, pick, rating_markup):
    sidecar = Path("photos/a.xmp")
    sidecar.write_text(USER_SIDECAR.format(*rating_markup))
    sidecar.chmod(0o640)
    expected = read_properties(sidecar)
    expected |= {"Xmp.dc.subject": "blurseg keep"} if pick == "keep" else {"Xmp.xmp.Rating": "-1"}
    expected.setdefault("Xmp.xmp.Rating", "4")
    for _ in range(2):
        assert cli("picks", write_picks({"pick": pick})).returncode == 0
        assert read_properties(sidecar) == expected
    assert ElementTree.parse(sidecar).find(".//{*}Description").get("{urn:my/}note") == "a\né&"
    assert ("<!-- a comment -->" in sidecar.read_text(), sidecar.stat().st_mode & 0o777) == (True, 0o640)
    assert list_files("photos") == ["a.jpg", "a.xmp"]


@pytest.mark.parametrize("contents", ["mine", "<a/>", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', None])
def test_invalid_or_linked_sidecar_is_unchanged(cli, contents):
    sidecar = Path("photos/a.jpg.xmp")
    if contents is None:
        sidecar.symlink_to("../other.xmp")
    sidecar.write_text(contents := contents or USER_SIDECAR.format("", ""))
    process = cli("picks", write_picks({}))
    assert (process.returncode, process.stderr.count("error: photos/a.jpg.xmp"), sidecar.read_text()) == (
        1,
        1,
        contents,
    )


@pytest.mark.parametrize("name", ["missing.jpg", "notes.txt", "text.jpg", "", "a\0.jpg", "a" * 5000, "\ud800.jpg"])
def test_pick_of_no_photo_fails_alone(cli, name):
    for text_name in ("notes.txt", "text.jpg"):
        Path("photos", text_name).write_text("text")
    process = cli("picks", write_picks({"photo": name}, {}))
    assert (process.returncode, process.stderr.count("error:")) == (1, 1)
    assert list_files(".") == ["photos/a.jpg", "photos/a.jpg.xmp", "photos/notes.txt", "photos/text.jpg", "picks.json"]


@pytest.mark.parametrize(
    ("change", "header"),
    [
        *(({"photo": name}, {}) for name in ("../photos/a.jpg", "/a.jpg", None)),
        *(({"rating": rating}, {}) for rating in (0, True, '5" a="')),
        ({"pick": ["keep"]}, {}),
        *(({}, header) for header in ({"version": 2}, {"format": "other"}, {"picks": [1]}, {"directory": None})),
    ],
)
def test_invalid_picks_file_writes_nothing(cli, change, header):
    process = cli("picks", write_picks({}, change, **header))
    assert (process.returncode, len(process.stderr.splitlines()), list_files("photos")) == (2, 1, ["a.jpg"])


def test_moved_photos_are_found_and_other_captures_refused(cli):
    Path("photos").rename("moved")
    assert "--photos" in cli("picks", write_picks({})).stderr
    assert cli("picks", write_picks({"capture_time": "2026-05-02T10:00:00"}), "--photos", "moved").returncode == 1
    assert list_files("moved") == ["a.jpg"]
    assert cli("picks", write_picks({"capture_time": "2026-05-01T10:00:00"}), "--photos", "moved").returncode == 0


def test_raw_file_shares_the_pick_of_its_jpeg(cli):
    Image.new("RGB", (16, 16)).save("photos/a.DNG", "TIFF")
    cli("picks", write_picks({}))
    assert read_properties("photos/a.DNG.xmp")["Xmp.xmp.Rating"] == "-1"


def test_shared_sidecar_does_not_take_opposite_picks(cli):
    Image.new("RGB", (16, 16)).save("photos/a.png")
    process = cli("picks", write_picks({"pick": "keep"}, {"photo": "a.png"}), "--save", "xmp-lightroom")
    assert (process.returncode, read_properties("photos/a.xmp")["Xmp.xmp.Rating"]) == (1, "4")
