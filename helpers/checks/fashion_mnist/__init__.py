"""The checks of chapter 13: a file for each exercise."""
