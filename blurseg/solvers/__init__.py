"""Inverse problems and discrete optimization: deconvolution, pose weights, graph cuts and matting."""
