def variant(mark, name, doc, function, **options):
    """Registers `function` with some options fixed."""

    def answer(*args, **kwargs):
        return function(*args, **kwargs, **options)

    answer.__name__ = answer.__qualname__ = name
    answer.__doc__ = doc
    globals()[name] = mark(answer)
