"""The checks of chapter 16: a file for each exercise."""
