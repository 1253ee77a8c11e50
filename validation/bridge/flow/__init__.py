"""An invertible map that carries the posterior to a standard normal, fitted layer by layer."""
