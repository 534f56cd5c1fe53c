"""The order of the stages, and what can be skipped."""
