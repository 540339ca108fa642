"""The checks of chapter 03: a file for each exercise."""
