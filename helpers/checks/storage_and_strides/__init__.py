"""The checks of chapter 01: a file for each exercise."""
