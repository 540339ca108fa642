"""The checks of chapter 32: a file for each exercise."""
