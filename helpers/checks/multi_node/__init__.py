"""The checks of chapter 26: a file for each exercise."""
