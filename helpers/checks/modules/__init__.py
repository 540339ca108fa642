"""The checks of chapter 08: a file for each exercise."""
