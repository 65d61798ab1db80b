"""Drives the program named by SNELLEN_CLI, as a user would."""
