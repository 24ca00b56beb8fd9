from blurseg.benchmarks.d3m_ablation import score_kernel_sources
from blurseg.benchmarks.datasets.quasi_real import blur_scene
from blurseg.benchmarks.samples import get_true_mask


def test_true_kernels_segment_a_quasi_real_scene(sample):
    image, mask = sample("sharp").image[::2, ::2].copy(), get_true_mask(sample("pan"))[::2, ::2]
    scores = score_kernel_sources([blur_scene("flower", image, mask, focused_layer="subject")])
    assert list(scores) == ["true", "dense", "patch"]
    assert min(scores["true"]) > 0.85
