from contextlib import closing
from itertools import islice

import numpy as np

from blurseg.training import data_loader
from blurseg.training.dataset import Dataset
from blurseg.training.synthesis import SourceCatalog, Synthesizer, scan_sources


def test_reused_examples_are_mirrored_and_independent_of_worker_count(photo_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(data_loader, "REUSE_INTERVAL_STEPS", 3)
    synthesizer, runs = Synthesizer(SourceCatalog(scan_sources([photo_directory])), (64, 96)), []
    for worker_count in (0, 2):
        with closing(
            data_loader.DataLoader(
                network="dense",
                dataset=Dataset(synthesizer),
                batch_size=4,
                directory=tmp_path / "buffer",
                reuse_count=2,
                worker_count=worker_count,
            ).iterate_batches(0)
        ) as batches:
            runs.append(list(islice(batches, 5)))
        assert not (tmp_path / "buffer").exists()
    np.testing.assert_equal(*runs)
    (early, early_targets), (late, late_targets) = runs[0][1], runs[0][4]
    np.testing.assert_array_equal(early[2:], late[:2, :, ::-1])
    np.testing.assert_array_equal(early_targets["maps"][2:], late_targets["maps"][:2, :, ::-1])
