"""Per-pixel readers of the uncompressed formats, for files that are known to be valid."""

import re
import struct


def decode_picture(data):
    decode = {b"BM": _decode_bmp, b"P5": _decode_netpbm, b"P6": _decode_netpbm}
    return decode.get(data[:2], _decode_tga)(data)


def _read_rows(data, width, height, pixel_bytes, stride):
    return [
        [tuple(data[y * stride + x * pixel_bytes :][:pixel_bytes]) for x in range(width)]
        for y in range(height)
    ]


def _decode_netpbm(data):
    tokens = (token for token in re.finditer(rb"#[^\r\n]*|\d+", data[2:]) if token[0].isdigit())
    width, height, maximum = next(tokens), next(tokens), next(tokens)
    width, height, pixel_bytes = int(width[0]), int(height[0]), 3 if data[:2] == b"P6" else 1
    return _read_rows(data[maximum.end() + 3 :], width, height, pixel_bytes, width * pixel_bytes)


def _decode_bmp(data):
    offset, info_size, width, height, _, depth, compression = struct.unpack("<IIiiHHI", data[10:34])
    masks = 0xFF0000, 0xFF00, 0xFF
    if compression:
        masks = struct.unpack_from("<4I" if info_size > 52 or compression == 6 else "<3I", data, 54)
    rows = _read_rows(data[offset:], width, abs(height), depth // 8, (width * depth + 31) // 32 * 4)
    return [
        [tuple(pixel[mask.bit_length() // 8 - 1] for mask in masks if mask) for pixel in row]
        for row in (rows[::-1] if height > 0 else rows)
    ]


def _decode_tga(data):
    width, height, depth, descriptor = struct.unpack("<HHBB", data[12:18])
    map_bytes = int.from_bytes(data[5:7], "little") * -(-data[7] // 8) if data[1] else 0
    pixels, pixel_bytes = data[18 + data[0] + map_bytes :], depth // 8
    if data[2] > 8:
        packets, pixels = iter(pixels), b""
        while len(pixels) < width * height * pixel_bytes:
            is_run, count = divmod(next(packets), 128)
            literal_count, repeat_count = (1, count + 1) if is_run else (count + 1, 1)
            pixels += (
                bytes(next(packets) for _ in range(literal_count * pixel_bytes)) * repeat_count
            )
    rows = _read_rows(pixels, width, height, pixel_bytes, width * pixel_bytes)
    rows = [[p[2::-1] + p[3:] if pixel_bytes > 2 else p for p in row] for row in rows]
    rows = rows if descriptor & 0x20 else rows[::-1]
    return [row[::-1] if descriptor & 0x10 else row for row in rows]
