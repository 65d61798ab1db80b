"""Builds against snellen as a user would, from the build that holds the program named by SNELLEN_CLI."""
