"""Collectives across the nodes: their values, their transport and their bus bandwidth."""
