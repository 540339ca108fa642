"""The checks of chapter 10: a file for each exercise."""
