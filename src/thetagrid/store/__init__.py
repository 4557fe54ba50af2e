"""The Zarr store: its layout, commit protocol and lock."""
