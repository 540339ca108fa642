"""The checks of chapter 06: a file for each exercise."""
