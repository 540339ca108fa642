"""The checks of chapter 27: a file for each exercise."""
