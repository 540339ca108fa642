"""The checks of chapter 21: a file for each exercise."""
