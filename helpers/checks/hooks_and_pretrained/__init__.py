"""The checks of chapter 15: a file for each exercise."""
