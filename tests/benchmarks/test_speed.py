import json
from pathlib import Path

from blurseg.benchmarks.speed import sweep
from blurseg.benchmarks.speed.inputs import write_generated_photo, write_photo_copies


def test_sweep_times_the_cli_and_the_api_without_cuhk(cli, monkeypatch):
    monkeypatch.setattr(sweep, "MEGAPIXELS", (0.05,))
    monkeypatch.setattr(sweep, "find_spec", lambda name: None)
    Path("data").mkdir()
    process = cli("bench", "--speed", "--data", "data", "--method", "hybrid", "--limit", 2, "-o", "out")
    assert process.returncode == 0
    assert "bare network" in process.stdout
    assert "generated photo" in process.stderr
    rows = [row for row in json.loads(Path("out/speed.json").read_text())["rows"] if row["what"].startswith("run")]
    assert [row.get("photos") for row in rows] == [None, 1, 2]
    assert all(row["peak_mb"] > 50 and row["api_warm"] > 0 for row in rows)
    assert "cli_warm" in rows[-1]


def test_timed_directory_has_the_generated_photo_and_then_cuhk(cuhk_directory, tmp_path):
    real_photos = sweep.find_real_photos(cuhk_directory.rename(cuhk_directory.with_name("BlurDataset")).parent)
    generated = write_generated_photo(tmp_path / "generated", 0.05, is_shaken=False)
    inputs = write_photo_copies(tmp_path / "copies", generated, real_photos, photo_count=4)
    first, *rest = (path.read_bytes() for path in sorted(inputs.directory.iterdir()))
    assert first == (generated.directory / "photo.jpg").read_bytes()
    assert sorted(rest) == sorted(path.read_bytes() for path in real_photos)
