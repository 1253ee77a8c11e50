"""Ways to make one prior wider or narrower without moving it. `widened.py` chooses one."""
