"""Reads the values of an .ingot file with NumPy, from the layout in core/quant/packed_matrix.h."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open

TILE_ROWS = 16
E2M1_VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], "f4")
# What each code stands for, in the formats that an export takes and that are not integers.
LEVELS = {
    "e2m1": E2M1_VALUES,
    "iq4": np.array(
        [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], "f4"
    ),
}


def untile(tiles: Any) -> Any:
    """[tiles, steps, 16, ...] to [rows, all the rest]."""
    return np.moveaxis(tiles, 2, 1).reshape(len(tiles) * TILE_ROWS, -1)


def joined_pieces(lanes: Any, bits: int) -> Any:
    """Codes of 2, 3, 5 or 6 bits, from the layout in core/quant/formats/pieces.h."""
    lines = lanes.reshape(len(lanes), -1, bits, TILE_ROWS, 4)
    whole = 8 // bits * bits
    places = [(line, bit) for line in range(bits) for bit in range(whole)]
    places += [(line, bit) for line in range(bits) for bit in range(whole, 8)]
    steps = np.zeros((*lines.shape[:2], TILE_ROWS, 8, 4), "u1")
    for i, (line, bit) in enumerate(places):
        steps[:, :, :, i // bits] |= (lines[:, :, line] >> bit & 1) << i % bits
    return untile(steps)


def values_of_codes(codes: Any, number_format: str) -> Any:
    if number_format == "e4m3":
        columns = torch.from_numpy(untile(codes.reshape(len(codes), -1, TILE_ROWS)).copy())
        return columns.view(torch.float8_e4m3fn).float().numpy()
    lanes = codes.reshape(len(codes), -1, TILE_ROWS, 4)
    if number_format == "int8":
        return untile(lanes).view("i1").astype("f4")
    if number_format in ("int2", "int3", "int5", "int6"):
        bits = int(number_format[-1])
        return joined_pieces(lanes, bits).astype("f4") - 2 ** (bits - 1)
    nibbles = untile(np.concatenate([lanes & 15, lanes >> 4], axis=-1))
    return nibbles.astype("f4") - 8 if number_format == "int4" else LEVELS[number_format][nibbles]


class IngotFile:
    def __init__(self, path: Path) -> None:
        self.file = safe_open(path, "pt")
        manifest = json.loads(self.file.metadata()["ingot.manifest"])
        self.spec: dict[str, Any] = manifest["spec"]
        # The spec lists its blocks, or else states one that all are like.
        blocks = self.spec.get("blocks")
        self.layers: int = len(blocks) if blocks else self.spec["layers"]
        self.mixers: list[Any] = [block[0] for block in blocks] if blocks else [self.spec]
        self.head_size: int = max(mixer.get("head_size", 0) for mixer in self.mixers)
        self.packed: dict[str, Any] = manifest["packed"]
        names = self.file.keys()
        floats = [name for name in names if name.endswith((".weight", ".bias"))]
        self.names: list[str] = [*floats, *self.packed]

    def is_nvfp4(self, name: str) -> bool:
        return name in self.packed and self.packed[name]["grid"]["scale_type"] == "e4m3"

    def values(self, name: str) -> Any:
        """A parameter as f32."""
        if name not in self.packed:
            return self.file.get_tensor(name).float().numpy()
        grid = self.packed[name]["grid"]
        rows, columns = self.packed[name]["shape"]
        codes = values_of_codes(self.file.get_tensor(f"{name}.codes").numpy(), grid["format"])

        def spread(part: str, length: int) -> Any:
            groups = untile(self.file.get_tensor(f"{name}.{part}").float().numpy())
            return np.repeat(groups, length or columns, axis=1)[:rows, :columns]

        def of_groups(kind: str) -> Any:
            stored = spread(kind + "s", grid["group_size"])
            if "scale_bits" in grid:
                return stored * spread(kind + "_units", grid["super_size"])
            return stored * np.float32(grid["tensor_scale"] if self.is_nvfp4(name) else 1)

        if grid["rule"] == "affine":
            codes = codes + 2 ** (int(grid["format"][-1]) - 1)
        values = codes[:rows, :columns] * of_groups("scale")
        has_offsets = grid["rule"] in ("offset", "from_minimum", "affine")
        return values + of_groups("offset") if has_offsets else values
