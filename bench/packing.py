"""Compresses and expands records as the store does, with the system's Zstandard library."""

import ctypes
import sys
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from ctypes.util import find_library

from harness import REPOSITORY

LEVEL = 1
LARGEST_RECORD = 65_536


class Packing:
    def __init__(self) -> None:
        self.zstd = ctypes.CDLL(find_library("zstd") or sys.exit("Install Zstandard: apt-get install libzstd1"))
        self.buffer = ctypes.create_string_buffer(LARGEST_RECORD)
        dictionary = (REPOSITORY / "schema/dictionary.txt").read_bytes()
        for maker in ("ZSTD_createCCtx", "ZSTD_createDCtx", "ZSTD_createCDict", "ZSTD_createDDict"):
            getattr(self.zstd, maker).restype = c_void_p
        for converter in (self.zstd.ZSTD_compress_usingCDict, self.zstd.ZSTD_decompress_usingDDict):
            converter.argtypes = [c_void_p, c_void_p, c_size_t, c_char_p, c_size_t, c_void_p]
            converter.restype = c_size_t
        self.compressor = self.zstd.ZSTD_createCCtx()
        self.decompressor = self.zstd.ZSTD_createDCtx()
        self.to_compress = self.zstd.ZSTD_createCDict(dictionary, c_size_t(len(dictionary)), c_int(LEVEL))
        self.to_decompress = self.zstd.ZSTD_createDDict(dictionary, c_size_t(len(dictionary)))

    def pack(self, record: str) -> bytes:
        text = record.encode()
        compress = self.zstd.ZSTD_compress_usingCDict
        return self.output(compress(self.compressor, self.buffer, LARGEST_RECORD, text, len(text), self.to_compress))

    def unpack(self, frame: bytes) -> str:
        expand = self.zstd.ZSTD_decompress_usingDDict
        length = expand(self.decompressor, self.buffer, LARGEST_RECORD, frame, len(frame), self.to_decompress)
        return self.output(length).decode()

    def output(self, length: int) -> bytes:
        # The library gives an error as a length near the largest that there is.
        if length > LARGEST_RECORD:
            raise ValueError("Zstandard refused a record")
        return ctypes.string_at(self.buffer, length)
