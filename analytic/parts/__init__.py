"""What a likelihood and a prior must offer, and the joint density that they make together."""
