"""One file for each prior on the slopes. Any of them goes with any likelihood."""
