"""The checks of chapter 33: a file for each exercise."""
