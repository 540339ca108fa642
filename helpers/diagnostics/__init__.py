"""`course diagnose` and `with diagnose():`, which name the silent bugs in a training run.

`observing/` turns what PyTorch does into events, each file of `rules/` judges them for one bug, and `files/`
keeps the run from changing a file. May import `curriculum`, `device`, `execution` and `ranks`.
`command` loads no torch.
"""
