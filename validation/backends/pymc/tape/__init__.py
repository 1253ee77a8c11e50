"""A PyTensor graph of one point, as a list of NumPy calls on many points at once.

The graph is walked once with an example point (`tracing`). Shapes, data and whatever follows from
them alone are then plain numbers, so PyTensor need not rewrite or compile anything. What is left
is recorded (`recording`) and played back (`playback`). The points lie along the last axis of every
array, where NumPy's inner loops run, however short the model's own axes are.
"""
