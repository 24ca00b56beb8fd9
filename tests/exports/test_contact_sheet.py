import base64
import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from helpers import STORED
from hypothesis import given
from hypothesis.extra.numpy import arrays
from PIL import Image

from blurseg.exports import contact_sheet

INJECTION_NAME = "=1+1<img src=x onerror=document.title='owned'>"


def build_card(index, **values):
    row = {"photo": f"{index}.jpg", "scene": "sharp", "rating": 5, "sharpness": 0.9, "subject_blur": 0.4, "streak": 0}
    row |= {"shake": 0, "subject_kind": "sharpest_region"} | values
    images = contact_sheet.encode_images(np.full((8, 8, 3), 128, np.uint8), (4, 4))
    return contact_sheet.Card(row, row["photo"], row["photo"], None, images)


def build_burst_values(rank, size=3):
    return {
        "burst": 1,
        "burst_size": size,
        "burst_rank": rank,
        "burst_best": int(rank == 1),
        "burst_sharpness": 1 / rank,
    }


def read_cards(browser, expression="card.querySelector('.name').textContent"):
    """`expression` for each rendered card, in reading order."""
    return browser.evaluate(f"""[...document.querySelectorAll("main figure")]
        .sort((a, b) => a.offsetTop - b.offsetTop || a.offsetLeft - b.offsetLeft).map((card) => {expression})""")


def read_selected_name(browser):
    return browser.evaluate("document.querySelector('[aria-current] .name').textContent")


def set_control(browser, control_id, value):
    browser.evaluate(f"""Object.assign(document.getElementById("{control_id}"), {{value: {json.dumps(value)}}})
        .dispatchEvent(new Event("input", {{bubbles: true}}))""")


def decode_data_uri(data_uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(data_uri.partition(",")[2]))))


@pytest.mark.parametrize(("name", "options"), [("report.csv", ["--report"]), ("coco.json", ["--save", "coco"])])
def test_user_file_with_summary_name_stops_run(cli, photo, name, options):
    Path(name).write_text("mine")
    process = cli("run", photo, "-o", ".", *options)
    assert (process.returncode, name in process.stderr, Path(name).read_text()) == (2, True, "mine")


def test_keyboard_picks_survive_reload_and_become_sidecars(cli, sample, browser, tmp_path):
    names = [f"{INJECTION_NAME}.png", "b #%?\udcff.png", "day/c.png"]
    Path("photos/day").mkdir(parents=True)
    for index, name in enumerate(names):
        Image.fromarray(sample("sharp").image[:96, index:128]).save(Path("photos", name))
    Path("photos/junk.jpg").write_text("junk")
    originals = {name: Path("photos", name).read_bytes() for name in names}
    assert cli("run", "photos", "--report", "--save", "none", "-o", "out").returncode == 1
    browser.open_page(Path("out/report.html"))
    assert read_cards(browser)[0] == names[0]
    assert browser.evaluate("document.title") == "blurseg contact sheet"
    assert "not an image" in read_cards(browser, "card.querySelector('.reason').textContent")[2]
    links = read_cards(browser, "card.querySelector('a').href")
    expected_paths = [tmp_path / "photos" / name for name in (*names[:2], "junk.jpg", names[2])]
    assert [Path.from_uri(link) for link in links] == expected_paths

    browser.press_keys("x", "p", "x")
    browser.click_element("figure:last-child [value=reject]")
    browser.open_page(Path("out/report.html"))
    assert read_cards(browser, "card.dataset.pick") == ["reject", "keep", "", "reject"]
    browser.send_command("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path / "downloads"))
    browser.press_keys("e")
    browser.wait_until(Path("downloads/picks.json").exists)
    assert cli("picks", "downloads/picks.json").returncode == 0
    assert [b'Rating="-1"' in Path("photos", f"{name}.xmp").read_bytes() for name in names] == [True, False, True]
    assert originals == {name: Path("photos", name).read_bytes() for name in names}


def test_report_sorts_filters_and_explains_verdicts(browser, tmp_path):
    cards = [
        build_card(0, scene="shake", rating=1, sharpness=0.1, shake=12.2, streak=12.2),
        build_card(1, scene="pan", rating=4, sharpness=0.7, streak=30),
        build_card(2, rating=3, sharpness=0.5, subject_kind="face", subject_blur=2.5),
        build_card(3),
    ]
    cards[1].images["overlay"] = contact_sheet.encode_overlay(contact_sheet.encode_mask_runs(np.array([[False, True]])))
    contact_sheet.write_sheet(tmp_path / "report.html", cards, str(tmp_path))
    browser.open_page(tmp_path / "report.html")
    assert read_cards(browser, "card.querySelector('.reason').textContent") == [
        "Camera shake of 12 px",
        "Pan with a sharp subject",
        "The face is soft: blur of 2.5 px",
        "Sharp",
    ]
    is_overlay_visible = "card.querySelector('.overlay').checkVisibility()"
    assert read_cards(browser, is_overlay_visible) == [False, True, False, False]
    browser.click_element("#overlays")
    assert not any(read_cards(browser, is_overlay_visible))
    set_control(browser, "sort", "sharpness")
    assert read_cards(browser) == ["3.jpg", "1.jpg", "2.jpg", "0.jpg"]
    browser.click_element("#reverse")
    browser.press_keys("4")
    assert read_cards(browser) == ["1.jpg", "3.jpg"]
    set_control(browser, "streak-from", 5)
    assert read_cards(browser) == ["1.jpg"]
    set_control(browser, "scene", "shake")
    browser.press_keys("x", "b", "o", "ArrowDown")
    assert (read_cards(browser), browser.evaluate("undoStack.length")) == ([], 0)


def test_burst_is_shown_in_one_row_and_picked_with_one_key(browser, tmp_path):
    ranks = {2: 2, 4: 1, 5: 3}
    cards = [build_card(index, **(build_burst_values(ranks[index]) if index in ranks else {})) for index in range(6)]
    contact_sheet.write_sheet(tmp_path / "report.html", cards, str(tmp_path))
    browser.open_page(tmp_path / "report.html")
    assert read_cards(browser) == [f"{index}.jpg" for index in (0, 1, 2, 4, 5, 3)]
    assert len(set(read_cards(browser, "card.offsetTop")[2:5])) == 1
    browser.press_keys("ArrowDown", "ArrowRight", "b")
    assert read_cards(browser, "card.dataset.pick") == ["", "", "reject", "keep", "reject", ""]
    assert read_selected_name(browser) == "3.jpg"
    browser.press_keys("z")
    assert (any(read_cards(browser, "card.dataset.pick")), read_selected_name(browser)) == (False, "4.jpg")
    set_control(browser, "bursts", "best")
    set_control(browser, "pick", "")
    browser.press_keys("x", "p")
    assert (read_cards(browser), read_selected_name(browser)) == (["3.jpg", "4.jpg"], "3.jpg")


def test_report_of_5000_photos_renders_only_visible_cards(browser, tmp_path):
    card = build_card(0)
    cards = (card._replace(name=f"{index}.jpg") for index in range(5000))
    contact_sheet.write_sheet(tmp_path / "report.html", cards, str(tmp_path))
    browser.open_page(tmp_path / "report.html")
    browser.press_keys("End", "x", "ArrowUp")
    assert read_selected_name(browser) == "4995.jpg"
    assert read_cards(browser, "card.dataset.pick")[-1] == "reject"
    assert 4 <= len(read_cards(browser)) <= 24
    browser.evaluate("document.querySelector('main').scrollTop /= 2")
    browser.wait_until(lambda: "2500.jpg" in read_cards(browser))


def test_crop_shows_unscaled_texture_inside_subject_box():
    image = np.full((1500, 2000, 3), 128, np.uint8)
    image[::4, :500], image[900:1100:4, 1300:1500], image[900:1100, 1300:1500:4] = 0, 255, 255
    x, y = contact_sheet.find_crop_center(image, (1000, 500, 2000, 1500))
    assert max(abs(x - 1400), abs(y - 1000)) < 100
    crop = decode_data_uri(contact_sheet.encode_crop(image, (x, y)))
    assert np.abs(crop - image[y - 120 : y + 120, x - 160 : x + 160].astype(int)).mean() < 4


def test_csv_keeps_columns_and_escapes_formulas(tmp_path):
    rows = [build_card(0, photo="=1+1.jpg", **build_burst_values(1)).row, {"photo": "b.jpg", "error": "damaged"}]
    contact_sheet.write_csv(tmp_path / "report.csv", rows)
    lines = (tmp_path / "report.csv").read_text().splitlines()
    assert lines[0].startswith((STORED / "journal-1/out/report.csv").read_text().splitlines()[0] + ",")
    observed = [(row["photo"], row["burst_best"], row["error"]) for row in csv.DictReader(lines)]
    assert observed == [("./=1+1.jpg", "1", ""), ("b.jpg", "", "damaged")]


@given(arrays(bool, (5, 4)))
def test_overlay_is_opaque_exactly_inside_mask(mask):
    data_uri = contact_sheet.encode_overlay(contact_sheet.encode_mask_runs(mask))
    np.testing.assert_array_equal(decode_data_uri(data_uri)[..., 3] > 0, mask)
