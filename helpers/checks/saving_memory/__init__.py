"""The checks of chapter 20: a file for each exercise."""
