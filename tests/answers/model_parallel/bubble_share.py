from tests.answers import right


@right("bubble_share")
def bubble_by_playing(stage_times, microbatches):
    free = [0.0] * len(stage_times)
    for _ in range(microbatches):
        ready = 0.0
        for stage, time in enumerate(stage_times):
            ready = free[stage] = max(ready, free[stage]) + time
    return sum(free[-1] - microbatches * time for time in stage_times) / (free[-1] * len(free))
