"""The inputs and outputs of each network, shared by training and inference."""
