"""What the commands print. These modules import JAX and xarray, so a command loads them late."""
