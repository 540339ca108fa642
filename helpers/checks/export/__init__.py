"""The checks of chapter 29: a file for each exercise."""
