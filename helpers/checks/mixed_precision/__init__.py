"""The checks of chapter 19: a file for each exercise."""
