"""What start.py does once it has a suitable Python. It runs before anything is installed.

May import only the standard library.
"""
