"""The checks of chapter 04: a file for each exercise."""
