"""The checks of chapter 14: a file for each exercise."""
