"""The checks of chapter 24: a file for each exercise."""
