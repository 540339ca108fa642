"""The checks of chapter 22: a file for each exercise."""
