"""Array types and image operations that are independent of the blur model."""
