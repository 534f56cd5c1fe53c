"""Starts an image with a profile's settings, or writes how a scheduler should."""
