"""A model on its data, with its reference, draws, evidence and leave-one-out."""
