"""Every GPU path of the course, with no Jupyter and no network: python -m benchmarks.gpu"""
