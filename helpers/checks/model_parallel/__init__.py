"""The checks of chapter 25: a file for each exercise."""
