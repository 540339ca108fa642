"""The checks of chapter 12: a file for each exercise."""
