"""Segmentation of images that exceed memory, block by block on Dask. Start reading at `job`."""
