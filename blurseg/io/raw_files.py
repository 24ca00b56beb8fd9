"""Recognizes camera raw files by their first bytes, without importing LibRaw."""

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
CR3_SIGNATURE = b"ftypcrx "

_RAW_SIGNATURES = {
    0: (b"FUJIFILMCCD-RAW", b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FOVb", b"\0MRM"),  # RAF, ORF, RW2, X3F, MRW
    4: (CR3_SIGNATURE,),
    6: (b"HEAPCCDR",),  # CRW
    8: (b"CR\x02\0", b"IIII\x01waR", b"IIIICwaR"),  # CR2, IIQ
}
"""By offset. DNG, NEF, ARW and PEF have a plain TIFF header, and are recognized by `tiff_decoder.is_raw_tiff`."""


def has_raw_signature(header: bytes) -> bool:
    """Whether the first 16 bytes of a file identify a proprietary raw format."""
    return any(header.startswith(signatures, offset) for offset, signatures in _RAW_SIGNATURES.items())
