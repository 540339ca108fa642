from helpers.reference import pytorch_source as reference

ENTRIES, DOT = reference.five_entries(), reference.precise_dot_source()
