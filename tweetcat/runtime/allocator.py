"""An allocator setting for batch processing."""

#: Just under the 32 MiB up to which glibc adjusts its thresholds.
_BLOCK_BYTES = 30 << 20


def raise_trim_threshold() -> None:
    """Let each batch reuse the previous batch's memory, where it would otherwise fault in new pages.

    Once a mapped block is freed, glibc takes blocks up to that size from the heap, and keeps twice that much free
    before it trims (mallopt(3), M_MMAP_THRESHOLD). The block's pages are never touched.
    """
    bytes(_BLOCK_BYTES)
