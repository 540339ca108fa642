def threaded(body, grain=32768, n="n"):
    return f"parallel_for(0, {n}, {grain}, [&](int64_t begin, int64_t end) {{\n{body}\n}});\n"
