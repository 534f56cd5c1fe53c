"""Runs inside images: Python 3.8 or later, standard library only."""
