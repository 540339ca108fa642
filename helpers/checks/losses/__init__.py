"""The checks of chapter 09: a file for each exercise."""
