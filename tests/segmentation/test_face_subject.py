import cv2
import numpy as np
import pytest
from skimage.data import astronaut, gravel

import blurseg
from blurseg.benchmarks.datasets.degradations import add_defocused_face, make_disc_kernel
from blurseg.imaging.faces import detect_faces, find_skin_region


@pytest.fixture(scope="module")
def background(sample):
    """1.4 megapixels that are sharp at full resolution, without a face."""
    return np.pad(sample("sharp").image, [(0, 576), (0, 760), (0, 0)], "symmetric")


def contains_point(box, x, y):
    return box[0] < x < box[2] and box[1] < y < box[3]


@pytest.mark.parametrize(("shape", "radius"), [((1000, 1400), 8), ((424, 640), 4)], ids=["large", "small"])
def test_defocused_face_before_sharp_background_sets_the_rating(background, shape, radius):
    result = blurseg.segment(add_defocused_face(background[: shape[0], : shape[1]], radius))
    x, y = shape[1] // 2, shape[0] // 2
    assert (result.subject_kind, result.scene) == ("face", "shallow_focus")
    assert result.rating <= 2
    assert contains_point(result.subject_box, x, y)
    assert result.blur[y, x] > 0.5


def test_defocused_head_that_the_cascade_misses_sets_the_rating():
    result = blurseg.segment(np.rot90(add_defocused_face(blurseg.read_image(gravel()), 4)))
    assert not detect_faces(result.preview, result.shape)
    assert (result.subject_kind, result.rating <= 2) == ("face", True)
    assert contains_point(result.subject_box, 256, 256)


def test_defocused_skin_color_at_the_edge_of_the_frame_is_not_a_face(background):
    image = background[:600, :600].copy()
    image[:200, :200] = cv2.GaussianBlur(image[:200, :200] // 6 + np.uint8([190, 140, 110]), (0, 0), 3)
    assert blurseg.segment(image).rating == 5


@pytest.mark.parametrize(("surrounding_color", "is_found"), [((60, 90, 160), True), ((220, 170, 140), False)])
def test_region_within_sharp_skin_is_not_a_head(surrounding_color, is_found):
    image, search_mask = np.full((200, 200, 3), surrounding_color, np.uint8), np.zeros((200, 200), bool)
    image[80:140, 70:130], search_mask[80:140, 70:130] = (220, 170, 140), True
    assert (find_skin_region(image, (200, 200), search_mask) is not None) == is_found


def test_face_in_blurred_background_is_not_the_subject(background):
    image = add_defocused_face(cv2.filter2D(background, -1, make_disc_kernel(8)), 8)
    image[500:, :400] = background[500:, :400]
    result = blurseg.segment(image)
    assert detect_faces(result.preview, result.shape)
    assert (result.subject_kind, result.rating >= 4) == ("sharpest_region", True)
    assert result.subject_box[0] < 400


def test_sharp_face_is_the_subject(background):
    image = background[:, :1100].copy()
    image[200:712, 300:812] = cv2.resize(astronaut()[:366, 50:416], (512, 512), interpolation=cv2.INTER_LANCZOS4)
    result = blurseg.segment(image)
    assert result.subject_kind == "face"
    assert contains_point(result.subject_box, 545, 360)


def test_monochrome_face_is_detected():
    gray = cv2.cvtColor(cv2.cvtColor(astronaut(), cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    (face,) = detect_faces(gray, (1024, 1024))
    assert contains_point(face, 450, 230)


@pytest.mark.parametrize("shape", [(16, 16), (16, 4000), (300, 300)])
def test_blank_skin_colored_image_has_no_face(shape):
    assert detect_faces(np.full((*shape, 3), (220, 170, 140), np.uint8), shape) == []
