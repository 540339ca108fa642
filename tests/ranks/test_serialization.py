from helpers.ranks.serialization import pack, unpack


def test_a_class_inside_a_shipped_function_finds_its_globals():
    namespace = {"__name__": "__main__", "SIZE": 3}
    exec("def build():\n    class Inner:\n        size = SIZE\n    return Inner.size", namespace)
    assert unpack(pack(namespace["build"]))() == 3
