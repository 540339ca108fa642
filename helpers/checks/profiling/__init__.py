"""The checks of chapter 17: a file for each exercise."""
