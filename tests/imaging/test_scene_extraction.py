import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from blurseg.imaging.scene_extraction import extract_scene

HEIGHT, WIDTH = 320, 480


def make_scene(sigma):
    """Random overlapping disks, blurred by `sigma`."""
    rng = np.random.default_rng(0)
    image = np.full((HEIGHT, WIDTH, 3), 110, np.uint8)
    for _ in range(300):
        center = int(rng.integers(WIDTH)), int(rng.integers(HEIGHT))
        cv2.circle(image, center, int(rng.integers(4, 30)), rng.integers(50, 180, 3).tolist(), cv2.FILLED)
    return cv2.GaussianBlur(image, (0, 0), sigma)


SHARP, BLURRED = make_scene(0.5), make_scene(3)


def measure_peak_detail(image):
    return np.abs(cv2.Laplacian(image, cv2.CV_16S))[1:-1, 1:-1].max()


def compress(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=80)
    return np.array(Image.open(buffer))


def add_border(image, margins, color):
    return cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT, value=color)


def draw_text(image, position, text="2026/05/14 Example Studio", size=22, color=(255, 255, 255, 255)):
    canvas = Image.fromarray(image)
    ImageDraw.Draw(canvas, "RGBA").text(position, text, color, ImageFont.load_default(size))
    return np.array(canvas)


@pytest.mark.parametrize("image", [SHARP, BLURRED, np.zeros((64, 64, 3), np.uint8), SHARP[:16, :16]])
def test_plain_photo_is_returned_without_a_copy(image):
    scene = extract_scene(image)
    assert scene.is_whole_frame
    assert scene.image is image


@pytest.mark.parametrize("color", [(0, 0, 0), (16, 16, 16), (255, 255, 255), (200, 30, 40)])
@pytest.mark.parametrize("margins", [(45, 45, 0, 0), (0, 0, 130, 130), (21, 70, 21, 21), (0, 30, 0, 0), (3, 3, 3, 3)])
def test_border_is_cropped_exactly(margins, color):
    assert np.array_equal(extract_scene(add_border(BLURRED, margins, color)).image, BLURRED)


@pytest.mark.parametrize("color", [(0, 0, 0), (255, 255, 255), (200, 30, 40)])
def test_compressed_border_is_cropped(color):
    box = extract_scene(compress(add_border(BLURRED, (45, 45, 27, 27), color))).box
    insets = np.subtract(box, (27, 45, 27 + WIDTH, 45 + HEIGHT)) * (1, 1, -1, -1)
    assert 0 <= insets.min() <= insets.max() <= 8


def test_nested_borders_and_their_caption_are_cropped():
    framed = add_border(add_border(BLURRED, (6,) * 4, (0, 0, 0)), (20, 70, 20, 20), (255, 255, 255))
    framed = draw_text(framed, (60, HEIGHT + 55), color=(0, 0, 0, 255))
    assert np.array_equal(extract_scene(framed).image, BLURRED)


def test_clipped_sky_is_kept():
    skyline = 90 + 12 * np.sin(np.arange(WIDTH) / 25)
    image = np.where((np.arange(HEIGHT)[:, None] < skyline)[..., None], np.uint8(255), SHARP)
    assert extract_scene(image).is_whole_frame


def test_bird_above_a_level_horizon_is_kept():
    image = cv2.circle(add_border(SHARP, (150, 0, 0, 0), (255, 255, 255)), (200, 60), 15, (40, 40, 40), cv2.FILLED)
    assert extract_scene(image).is_whole_frame


@pytest.mark.parametrize(("level", "radius"), [(255, 140), (0, 90)])
def test_round_subject_on_a_backdrop_is_kept(level, radius):
    disk = cv2.circle(np.zeros((HEIGHT, WIDTH, 1), np.uint8), (WIDTH // 2, HEIGHT // 2), radius, 1, cv2.FILLED)
    assert extract_scene(np.where(disk, SHARP, np.uint8(level))).is_whole_frame


@pytest.mark.parametrize("radius", [150, 160, 220])
def test_fisheye_rim_is_excluded_and_leaves_no_edge(radius):
    disk = cv2.circle(np.zeros((HEIGHT, WIDTH, 1), np.uint8), (WIDTH // 2, HEIGHT // 2), radius, 1, cv2.FILLED)
    frame = BLURRED * disk
    scene = extract_scene(frame)
    assert scene.rim[disk[scene.box.slices][..., 0] == 0].all()
    assert np.count_nonzero(~scene.rim) > 0.88 * np.count_nonzero(disk)
    assert measure_peak_detail(scene.image) < 1.5 * measure_peak_detail(BLURRED) < measure_peak_detail(frame) / 3
    assert np.array_equal(scene.paste_into(frame, scene.image), frame)


@pytest.mark.parametrize(
    "options",
    [
        {"position": (20, 280)},
        {"position": (250, 8), "size": 14, "color": (255, 200, 0, 255)},
        {"position": (90, 150), "color": (0, 0, 0, 255)},
        {"position": (20, 270), "size": 30, "color": (255, 255, 255, 128)},
    ],
)
def test_watermark_is_excluded_and_leaves_no_edge(options):
    frame = draw_text(BLURRED, **options)
    scene = extract_scene(frame)
    assert scene.excluded[(np.abs(frame.astype(int) - BLURRED) > 8).any(2)].all()
    assert scene.excluded.mean() < 0.12
    assert measure_peak_detail(scene.image) < 1.5 * measure_peak_detail(BLURRED) < measure_peak_detail(frame) / 3
    assert np.array_equal(scene.paste_into(frame, scene.image), frame)


def test_vertical_timestamp_is_excluded_in_a_large_image():
    frame = np.rot90(draw_text(cv2.resize(BLURRED, None, fx=4, fy=4), (900, 1150), size=64)).copy()
    assert extract_scene(frame).excluded[(frame == 255).all(2)].all()


def test_small_sharp_subject_is_kept():
    image = BLURRED.copy()
    image[140:185, 160:320] = make_scene(0.1)[100:235:3, ::3] + 60
    assert extract_scene(image).is_whole_frame


def test_text_on_a_blank_background_is_kept():
    assert extract_scene(draw_text(np.full_like(BLURRED, 60), (90, 150))).is_whole_frame


def test_focused_line_of_a_page_is_kept():
    page = np.full_like(BLURRED, 230)
    for top in range(0, HEIGHT, 32):
        page = draw_text(page, (10, top), "The quick brown fox and the lazy old brown dog", color=(0, 0, 0, 255))
    image = cv2.GaussianBlur(page, (0, 0), 2)
    image[160:192] = page[160:192]
    assert extract_scene(image).excluded is None
