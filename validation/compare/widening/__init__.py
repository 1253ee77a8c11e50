"""Ways to make one prior wider or narrower without moving it. `choice.py` chooses one."""
