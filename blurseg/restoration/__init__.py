"""Camera motion estimation and deblurring of a single photo."""
