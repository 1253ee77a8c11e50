"""Whether two codings are one model: by their densities if possible, and else by their draws."""
