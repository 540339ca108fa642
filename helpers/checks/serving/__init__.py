"""The checks of chapter 31: a file for each exercise."""
