"""Detect truncated TIFF files, which tifffile reads with missing or blank planes and no error."""

import struct
from math import prod
from typing import Any
from xml.etree import ElementTree

import numpy as np

from napari_graphseg.io.validation import (
    create_corruption_error,
    translate_decoder_errors,
    validate_declared_shape,
)

_DESCRIPTION_TAG = 270
# No compression, LZW, deflate and PackBits: none of them exceeds _MAX_COMPRESSION_RATIO.
_BOUNDED_COMPRESSIONS = (1, 5, 8, 32773, 32946)
_MAX_COMPRESSION_RATIO = 4096


def validate_tiff_header(tiff: Any) -> None:
    """Validate the description, before tifffile allocates a list of the planes that it declares."""
    if not tiff.pages:
        raise create_corruption_error("it holds no image")
    layout = tiff.tiff
    page = tiff.pages.first
    file = tiff.filehandle
    file.seek(page.offset)
    (tag_count,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
    tag_codes = np.frombuffer(file.read(tag_count * layout.tagsize), layout.byteorder + "u2")
    if _DESCRIPTION_TAG in tag_codes[:: layout.tagsize // 2] and _DESCRIPTION_TAG not in page.tags:
        raise create_corruption_error("its description extends past the end of the file")
    try:
        ome = ElementTree.fromstring(tiff.ome_metadata or "")
    except ElementTree.ParseError:
        return  # tifffile then reads it as an ImageJ or plain TIFF
    for pixels in ome.iterfind("{*}Image/{*}Pixels"):
        with translate_decoder_errors():
            shape = [int(pixels.get(f"Size{axis}", 1)) for axis in "TCZYX"]
        validate_declared_shape(shape)
        files = {uuid.text for uuid in pixels.iterfind("{*}TiffData/{*}UUID")}
        if prod(shape[:3]) > file.size * max(len(files), 1):
            raise create_corruption_error("it has fewer planes than its OME header lists")


def validate_series_complete(tiff: Any, series: Any) -> None:
    """Raise InvalidInputError if any pixel data of `series` is missing from the file."""
    if tiff.is_imagej and series.kind == "generic":
        raise create_corruption_error("it has fewer planes than its ImageJ header lists")
    if series.dataoffset is None or series.kind in ("generic", "uniform") or len(tiff.series) > 1:
        with translate_decoder_errors():
            tiff.filehandle.seek(tiff.pages.next_page_offset)
            offset_bytes = tiff.filehandle.read(tiff.tiff.offsetsize)
            (next_offset,) = struct.unpack(tiff.tiff.offsetformat, offset_bytes)
        if next_offset >= tiff.filehandle.size:
            raise create_corruption_error("its list of planes extends past the end of the file")
    if series.dataoffset is not None:
        return
    with translate_decoder_errors():
        pages = list(series)
        segment_count = prod(series.keyframe.chunked)
    if len(pages) * series.keyframe.size < series.size or any(page is None for page in pages):
        raise create_corruption_error(
            "planes that its header lists are missing, or are in missing files"
        )
    for page in pages:
        with translate_decoder_errors():  # a corrupt tag can have any type and length
            segment_ends = np.add(
                page.dataoffsets, page.databytecounts, dtype=np.uint64, casting="unsafe"
            )
        if len(segment_ends) < segment_count or segment_ends.max() > page.parent.filehandle.size:
            raise create_corruption_error("its pixel data extends past the end of the file")
    page = series.keyframe
    if not all(page.databytecounts):
        return  # A tile of 0 bytes is blank, so the compression ratio has no bound.
    stored_bytes = sum(page.databytecounts)
    if (
        page.compression in _BOUNDED_COMPRESSIONS
        and page.nbytes > _MAX_COMPRESSION_RATIO * stored_bytes
    ):
        raise create_corruption_error(
            f"its planes of {page.nbytes:,} bytes are stored in only {stored_bytes:,}"
        )
