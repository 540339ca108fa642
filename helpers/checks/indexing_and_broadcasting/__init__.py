"""The checks of chapter 02: a file for each exercise."""
