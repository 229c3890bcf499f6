"""How columns become tensors, in training and in scoring: Arrow in, NumPy out."""
