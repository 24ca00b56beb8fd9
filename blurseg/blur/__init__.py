"""The forward model: kernels, kernel fields, camera motion and the blur operator."""
