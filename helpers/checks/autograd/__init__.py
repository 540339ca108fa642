"""The checks of chapter 05: a file for each exercise."""
