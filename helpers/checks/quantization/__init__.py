"""The checks of chapter 30: a file for each exercise."""
