import pytest

from blurseg.backends.runtimes.loader import WEIGHTS_DIRECTORY
from blurseg.errors import BlursegError
from blurseg.training import export


@pytest.mark.parametrize("degrade", [lambda logits: logits[None], lambda logits: -logits])
def test_export_writes_nothing_if_outputs_differ(monkeypatch, tmp_path, degrade):
    real = export.onnx_backend.load_model(WEIGHTS_DIRECTORY / "patch.onnx", "patch")
    monkeypatch.setattr(
        export.onnx_backend, "load_model", lambda *_: lambda x: {"classes": degrade(real(x)["classes"])}
    )
    with pytest.raises(BlursegError, match="export failed"):
        export.export_model(WEIGHTS_DIRECTORY / "patch.npz", tmp_path / "patch.onnx")
    assert not list(tmp_path.iterdir())
