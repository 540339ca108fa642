import threading
import weakref

import torch

from helpers.ranks import stack_position


def test_reading_a_position_keeps_no_tensor_alive(monkeypatch):
    entered, leave, alive = threading.Event(), threading.Event(), []

    def work():
        tensor = torch.ones(3)
        alive.append(weakref.ref(tensor))
        entered.set()
        leave.wait()

    def meanwhile():
        leave.set()
        thread.join()
        alive.append(alive[0]() is not None)
        return 0

    (thread := threading.Thread(target=work)).start()
    entered.wait()
    monkeypatch.setattr(stack_position, "_operations_started", meanwhile)
    assert stack_position.position_of(thread.ident).source and alive[1] is False
