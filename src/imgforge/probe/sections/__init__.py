"""One module per section of the inventory, named as the section is.

Each has `gather(request) -> dict`, which runs in a thread beside the others and returns JSON. It
judges nothing, and loads foreign code only through `child` or `with_torch`.
"""
