"""The checks of chapter 34: a file for each exercise."""
