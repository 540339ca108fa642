"""The checks of chapter 28: a file for each exercise."""
