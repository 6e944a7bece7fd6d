"""Reads the values of an .ingot file with NumPy, from the layout in core/quant/packed_matrix.h."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open

TILE_ROWS = 16
E2M1_VALUES = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], "f4")


def untile(tiles: Any) -> Any:
    """[tiles, steps, 16, ...] to [rows, all the rest]."""
    return np.moveaxis(tiles, 2, 1).reshape(len(tiles) * TILE_ROWS, -1)


def values_of_codes(codes: Any, number_format: str) -> Any:
    if number_format == "e4m3":
        columns = torch.from_numpy(untile(codes.reshape(len(codes), -1, TILE_ROWS)).copy())
        return columns.view(torch.float8_e4m3fn).float().numpy()
    lanes = codes.reshape(len(codes), -1, TILE_ROWS, 4)
    if number_format == "int8":
        return untile(lanes).view("i1").astype("f4")
    nibbles = untile(np.concatenate([lanes & 15, lanes >> 4], axis=-1))
    return nibbles.astype("f4") - 8 if number_format == "int4" else E2M1_VALUES[nibbles]


class IngotFile:
    def __init__(self, path: Path) -> None:
        self.file = safe_open(path, "pt")
        manifest = json.loads(self.file.metadata()["ingot.manifest"])
        self.spec: dict[str, Any] = manifest["spec"]
        # The spec lists its blocks, or else states one that all are like.
        blocks = self.spec.get("blocks")
        self.layers: int = len(blocks) if blocks else self.spec["layers"]
        self.head_size: int = (blocks[0][0] if blocks else self.spec)["head_size"]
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

        def spread(part: str) -> Any:
            groups = untile(self.file.get_tensor(f"{name}.{part}").float().numpy())
            return np.repeat(groups, grid["group_size"] or columns, axis=1)[:rows, :columns]

        unit = np.float32(grid["tensor_scale"] if self.is_nvfp4(name) else 1)
        values = codes[:rows, :columns] * (spread("scales") * unit)
        has_offsets = grid["rule"] in ("offset", "from_minimum")
        return values + spread("offsets") if has_offsets else values
