import json
from pathlib import Path

import cv2
import pytest
from PIL import Image

import blurseg


def test_cull_task_scores_triplets_and_ladders_beside_the_baselines(cli, sample):
    image = sample("sharp").image[100:356, 150:470]
    variants = {
        "originals": image,
        "camera/sharp": image,
        "camera/shake": cv2.filter2D(image, -1, blurseg.composite_kernel(15, 30)),
        "camera/defocus": cv2.GaussianBlur(image, (0, 0), 3),
    }
    for name, variant in variants.items():
        Path("data", name).mkdir(parents=True)
        Image.fromarray(variant).save(f"data/{name}/a.png", compress_level=1)
    assert cli("bench", "--task", "cull", "--data", "data", "-o", "out").returncode == 0
    values = {row["measure"]: row["values"] for row in json.loads(Path("out/culling.json").read_text())["rows"]}
    assert values["camera: the sharp frame scores highest"] == {"blurseg": 1, "blur_effect": 1, "Laplacian variance": 1}
    assert values["camera/shake: called shake"] == values["originals: 4 stars or more"] == {"blurseg": 1}
    assert values["radius-7 and 15 px copies: 4 stars or more"] == {"blurseg": 0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs --data"),
        (["--data", ".", "--dataset", "kohler"], "'kohler'"),
        (["--data", ".", "--dataset", "camera"], "camera not found"),
        (["--task", "deblur"], "no other task"),
    ],
)
def test_cull_task_rejects_invalid_options(cli, arguments, message):
    process = cli("bench", "--task", "cull", *arguments)
    assert process.returncode != 0
    assert message in process.stderr
