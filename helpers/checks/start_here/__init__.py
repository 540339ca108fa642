"""The checks of chapter 00: a file for each exercise."""
