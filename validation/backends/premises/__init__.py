"""What an evidence means, and a test of each premise on which that rests."""
