"""The safetensors layout, for files as large as a model. The library's writer and reader would copy them."""

import json
from collections.abc import Mapping

import numpy as np


def header(arrays: Mapping[str, np.ndarray]) -> bytes:
    """What a file of these arrays begins with. The `content` of each follows it, in order."""
    entries, end = {}, 0
    for name, array in arrays.items():
        start, end = end, end + array.nbytes
        kind = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        entries[name] = {"dtype": kind, "shape": array.shape, "data_offsets": [start, end]}
    text = json.dumps(entries).encode()
    return len(text).to_bytes(8, "little") + text


def content(array: np.ndarray) -> memoryview:
    return np.ravel(array.astype(array.dtype.newbyteorder("<"), copy=False)).view(np.uint8).data


def views(file: bytes) -> dict[str, np.ndarray]:
    start = 8 + int.from_bytes(file[:8], "little")
    arrays = {}
    for name, entry in json.loads(file[8:start]).items():
        kind, (first, last) = entry["dtype"], entry["data_offsets"]
        dtype = "?" if kind == "BOOL" else f"<{kind[0].lower()}{int(kind[1:]) // 8}"
        data = memoryview(file)[start + first : start + last]
        arrays[name] = np.frombuffer(data, dtype).reshape(entry["shape"])
    return arrays
