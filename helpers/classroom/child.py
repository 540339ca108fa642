"""Where a grading child begins. The parent imports this, and not `session`, which would load torch."""

from multiprocessing.connection import Connection

from helpers.classroom.job import Job


def run_job(pipe: Connection, job: Job) -> None:
    from helpers.classroom import session

    session.run(pipe, job)
