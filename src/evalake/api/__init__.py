"""The public Python API, which every interface calls."""
