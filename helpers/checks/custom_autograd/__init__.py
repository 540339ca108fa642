"""The checks of chapter 07: a file for each exercise."""
