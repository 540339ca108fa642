"""The checks of chapter 18: a file for each exercise."""
