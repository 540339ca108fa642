import threading

from helpers.classroom.job_lock import JobLock


def test_a_turn_alone_waits_for_the_others():
    lock, events = JobLock(), []

    def alone():
        with lock.alone():
            events.append("alone")

    with lock.shared():
        (waiting := threading.Thread(target=alone)).start()
        waiting.join(0.2)
        events.append("shared")
    waiting.join()
    assert events == ["shared", "alone"]
