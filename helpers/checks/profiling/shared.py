OWN_CLOCK = (
    "The `clock` that you are given is never read. The check's machine is simulated, and has no other."
)
