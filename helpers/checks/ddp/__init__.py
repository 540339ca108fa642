"""The checks of chapter 23: a file for each exercise."""
