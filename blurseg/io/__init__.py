"""Reading and writing images, videos and stored formats."""
