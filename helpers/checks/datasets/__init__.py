"""The checks of chapter 11: a file for each exercise."""
