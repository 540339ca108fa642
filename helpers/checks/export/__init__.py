"""An export takes seconds, so a check makes few, and tells the mistakes apart by questioning them."""

from helpers.checks.export.batches import run_fixed_batches
from helpers.checks.export.files import export_onnx, export_pte
from helpers.checks.export.graphs import EarlyExit, PaddedPool
from helpers.checks.export.outcomes import export_outcomes

__all__ = ["EarlyExit", "PaddedPool", "export_onnx", "export_outcomes", "export_pte", "run_fixed_batches"]
