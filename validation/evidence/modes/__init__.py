"""Find the modes of a density, visited or not, and give each a cell of space to be bridged in."""
