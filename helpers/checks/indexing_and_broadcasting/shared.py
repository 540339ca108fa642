Ints = tuple[int, ...]
