from helpers.reference.export import export_outcomes
from tests.answers import right

STORIES = list(export_outcomes())


@right("export_outcomes")
def outcomes_in_a_list():
    ends = ["call fails", "same", "call fails", "export fails", "same", "export fails", "differs"]
    return dict(zip(STORIES, ends))
