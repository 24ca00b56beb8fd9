import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import harmonic_mean

import numpy as np
import pytest
from PIL import Image

import blurseg
from blurseg.benchmarks import tradeoff


def read_results(directory="out"):
    return json.loads(Path(directory, "results.json").read_text())


def read_binary_image(path):
    return np.asarray(Image.open(path).convert("L")) > 127


def compute_reference_scores(mask_pairs):
    """D3M's protocol, implemented independently of `blurseg.benchmarks`: (precision, recall, F)."""
    precision = np.mean([expected[predicted].mean() if predicted.any() else 0 for predicted, expected in mask_pairs])
    recall = np.mean([predicted[expected].mean() for predicted, expected in mask_pairs])
    return precision, recall, harmonic_mean([precision, recall])


def test_without_data_runs_the_generated_suite_and_prints_the_layouts(cli):
    process = cli("bench", "--all-methods", "--limit", 2, "-o", "out")
    assert process.returncode == 0
    assert all(text in process.stderr for text in ("DATA/cuhk", "gt/NAME.png", "focus_stack", "Köhler", "everyday"))
    results = read_results()
    names = {"hybrid", "d3m", "chakrabarti", "paramanand", "d3m+dense", "hybrid+patch"}
    names |= {"everything moves", "centred ellipse"}
    assert names <= {row["method"] for row in results["rows"]}
    assert all(name in process.stdout for name in names)
    assert all(row["error"] is None and row["dataset"] == "generated" and row["seconds"] > 0 for row in results["rows"])
    assert results["versions"]["blurseg"] == blurseg.__version__


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--dataset", "cuhk"], "gt/NAME.png"),
        (["--dataset", "levin"], "--task camera"),
        (["--data", "in", "--dataset", "kohler"], "BlurryS_K.png"),
        (["--data", "in", "--dataset", "traffic"], "traffic-blurred not found"),
        (["--data", "invalid"], "invalid layout"),
        (["--data", "in"], "no data set"),
        (["--data", "in", "--data", "missing"], "missing: not a directory"),
        (["--speed", "--data", "missing"], "missing: not a directory"),
        (["--dataset", "unknown"], "choose from"),
        (["--task", "unknown"], "choose from"),
        (["--method", "d3m+unknown"], "choose from"),
        (["--task", "deblur", "--estimator", "dense"], "choose from"),
        (["--backend", "unknown"], "choose from"),
        (["--tradeoff"], "missing: cuhk, everyday"),
        (["--stability", "--task", "deblur"], "--stability requires --task segment"),
        (["--tradeoff", "--speed"], "without --speed"),
    ],
)
def test_invalid_arguments_print_one_line(cli, save_image, options, message):
    Path("in").mkdir()
    save_image("invalid/cuhk/image/motion0001.jpg", np.zeros((20, 20), np.uint8))
    process = cli("bench", *options)
    (line,) = process.stderr.splitlines()
    assert process.returncode == 2
    assert message in line


def test_metrics_match_an_independent_scorer_of_the_saved_masks(cli, cuhk_directory):
    assert cli("bench", "--data", cuhk_directory.parent, "-o", "out").returncode == 0
    summary = read_results()["summary"][0]
    assert cli("run", cuhk_directory / "image", "-o", "masks", "--save", "mask,blur").returncode == 0
    stems = ("motion0001", "motion0002", "out_of_focus0001")
    masks = [read_binary_image(f"masks/{stem}.mask.png") for stem in stems]
    blur_masks = [read_binary_image(f"masks/{stem}.blur.png") for stem in stems]
    labels = [read_binary_image(cuhk_directory / "gt" / f"{stem}.png") for stem in stems]

    precision, recall, f_measure = compute_reference_scores([(masks[0], ~labels[0]), (masks[1], labels[1])])
    expected = {
        "precision": precision,
        "recall": recall,
        "f": f_measure,
        "specificity": 1 - masks[2].mean(),
        "blur_f_motion": compute_reference_scores([(blur_masks[0], labels[0]), (blur_masks[1], labels[1])])[2],
        "blur_f_defocus": compute_reference_scores([(blur_masks[2], labels[2])])[2],
    }
    assert min(expected.values()) > 0.5
    assert {name: summary[name]["value"] for name in expected} == pytest.approx(expected, abs=5e-4)


def test_tradeoff_reports_each_threshold_on_cuhk_and_everyday_only(
    cli, cuhk_directory, sample, save_image, monkeypatch
):
    monkeypatch.setattr(tradeoff, "THRESHOLDS", (0.9999999,))
    for path, scene_name in [("everyday/1", "sharp"), ("everyday/2", "object"), ("traffic/sharp/3", "object")]:
        save_image(f"photos/{path}.jpg", sample(scene_name).image, quality=95)
    process = cli("bench", "--data", cuhk_directory.parent, "--data", "photos", "--tradeoff", "-o", "out")
    assert process.returncode == 0
    results = read_results()
    default, strict = results["tradeoff"]
    assert (default["threshold"], default["default"], strict["default"]) == (tradeoff.DEFAULT_THRESHOLD, True, False)
    assert (default["called_moving"]["value"], strict["called_moving"]["value"]) == (0.5, 0)
    assert default["f"]["value"] > 0.5 > strict["f"]["value"]
    (traffic,) = (summary for summary in results["summary"] if summary["dataset"] == "traffic-sharp")
    assert (traffic["method"], traffic["mover_found"]["value"]) == ("hybrid", 1)
    assert all(text in process.stdout for text in ("(default)", "mover found", "moving_object"))
    assert 'alt="F on CUHK against' in Path("out/report.html").read_text()


def test_restoration_tasks_outperform_their_baselines(cli):
    assert cli("bench", "--task", "camera,deblur,changes", "--limit", 1, "-o", "out").returncode == 0
    rows = {(row["task"], row["method"]): row for row in read_results()["rows"]}
    assert not [row["error"] for row in rows.values() if row["error"]]
    assert rows["camera", "refined"]["kernel_ncc"] > rows["camera", "no motion"]["kernel_ncc"] + 0.2
    for method in ("refined", "Richardson-Lucy, same kernel"):
        assert rows["deblur", method]["psnr"] > rows["deblur", "doing nothing"]["psnr"] + 1
    assert rows["changes", "blurseg"]["jc"] > rows["changes", "plain differencing"]["jc"] + 0.3
    assert Path("out/report.html").read_text().count("<h2") == 3


def test_lost_scheduler_prints_one_line(save_image, tmp_path):
    distributed = pytest.importorskip("distributed")
    for index in range(100):
        save_image(tmp_path / f"shaken/{index}.png", np.random.default_rng(index).integers(0, 256, (96, 96), np.uint8))
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{listener.getsockname()[1]}"

    with ExitStack() as stack:

        def start_module(*arguments, stderr=subprocess.DEVNULL):
            command = [sys.executable, "-m", *arguments]
            process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=stderr, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        no_dashboard = ["--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        scheduler = start_module("dask", "scheduler", "--host", address, *no_dashboard)
        start_module("dask", "worker", address, "--nthreads=1", "--no-nanny", "--host=127.0.0.1", *no_dashboard)
        with distributed.Client(address, timeout=90) as client:
            client.wait_for_workers(1, timeout=90)
        arguments = ["bench", "--data", ".", "--dataset", "shaken", "--scheduler", address, "-o", "out"]
        bench = start_module("blurseg", *arguments, stderr=subprocess.PIPE)
        deadline = time.monotonic() + 120
        while not any(tmp_path.glob("out/cache/*/*.json")):
            assert bench.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)
        scheduler.kill()
        stderr = bench.communicate(timeout=120)[1]

    assert len(stderr.splitlines()) == 1, stderr
    assert "lost the scheduler" in stderr
    assert bench.returncode == 2
