"""The examples in the docs, executed verbatim."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, StubEstimator, compute_iou

import blurseg
from blurseg.benchmarks.samples import get_true_mask


def read_code_blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_documented_plugins_segment_object(cli, photo, sample):
    shutil.copy(photo, "photo.jpg")
    namespace = {}
    for block in read_code_blocks("docs/extending.md"):
        exec(block, namespace)
        assert namespace["result"].scene == "moving_object"
        assert compute_iou(namespace["result"].mask, get_true_mask(sample("object"))) > 0.6


def test_documented_entry_points_register_names(cli, photo, monkeypatch, tmp_path):
    code = "".join(read_code_blocks("docs/extending.md"))
    Path("my_package.py").write_text(re.sub(r"(?m)^result = .*", "", code))
    (metadata_directory := Path("my_package-1.dist-info")).mkdir()
    (metadata_directory / "METADATA").write_text("Name: my_package\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(
        read_code_blocks("docs/extending.md", "toml")[0].replace("project.entry-points.", "").replace('"', "")
    )
    monkeypatch.syspath_prepend(tmp_path)
    process = cli("run", photo, "--estimator", "gradient", "--method", "long", "--json")
    assert json.loads(process.stdout)["objects"][0]["length"] == pytest.approx(15)
    assert "no camera motion" in cli("camera", photo, "--estimator", "tripod").stdout
    assert "backend" in cli("run", photo, "--estimator", "gradient", "--backend", "onnx").stderr


@pytest.mark.parametrize("page", ["README.md", "docs/api.md", "docs/methods.md"])
def test_api_examples_run(cli, page):
    shutil.copytree(ROOT / "docs/samples", "docs/samples")
    namespace = {}
    exec("".join(read_code_blocks(page)), namespace)
    assert namespace["result"].mask.any()


def test_render_is_available_after_importing_only_the_package():
    code = "import blurseg; print(blurseg.render.overlay.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "overlay"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": StubEstimator}, "estimator must be .* instance of blurseg.KernelEstimator, not <class"),
        ({"estimator": StubEstimator(None)}, "StubEstimator.estimate must return a KernelField, not NoneType"),
        ({"method": print}, "method must be .* instance of blurseg.Method, not <built-in function print>"),
        ({"estimator": StubEstimator(None), "backend": "onnx"}, "backend='onnx' applies to an estimator given by name"),
    ],
)
def test_segment_rejects_invalid_plugin(photo, options, message):
    with pytest.raises(blurseg.InputError, match=message):
        blurseg.segment(photo, **options)


def test_how_to_commands_run(cli):
    for directory in ("shoot", "images", "docs/samples"):
        shutil.copytree(ROOT / "docs/samples", directory)
    blocks = [block for page in ("how-to", "culling") for block in read_code_blocks(f"docs/{page}.md", "sh")]
    lines = "".join(blocks + read_code_blocks("docs/restoring.md", "sh")).splitlines()
    # Videos, raw files, clusters and picks have tests of their own.
    lines = [
        line for line in lines if line.startswith("blurseg") and not re.search(r"mp4|NEF|tcp:|blurseg picks", line)
    ]
    commands = [line.split("#")[0].split()[1:] for line in lines if "REFERENCE" not in line]
    assert len(commands) >= 7
    for command in commands:
        assert cli(*command).returncode == 0, command
