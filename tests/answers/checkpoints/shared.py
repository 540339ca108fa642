def variant(register, name, function, bug):
    def answer(*args, **kwargs):
        return function(*args, **kwargs, bug=bug)

    answer.__name__ = answer.__qualname__ = name
    register(answer)
