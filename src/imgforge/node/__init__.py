"""Runs on a cluster's nodes: Python 3.8 or later, standard library only. It changes nothing."""
