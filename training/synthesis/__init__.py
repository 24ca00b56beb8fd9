"""Synthetic photos with known blur: moving and defocused layers of real photos, composited in linear light."""

from blurseg.training.synthesis.scenes import RECIPES, Sample, Synthesizer
from blurseg.training.synthesis.sources import SourceCatalog, scan_sources

__all__ = ["RECIPES", "Sample", "SourceCatalog", "Synthesizer", "scan_sources"]
