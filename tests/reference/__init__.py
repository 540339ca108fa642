"""Each reference against PyTorch's own function or an independent property: no check rests on itself."""
