"""Stan programs: read, cut into terms, and evaluated by Stan itself."""
