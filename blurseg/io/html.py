"""Self-contained HTML files."""

import base64
import io
from pathlib import Path
from typing import Any

from PIL import Image

from blurseg.imaging.arrays import ByteArray
from blurseg.io.files import open_atomic


def encode_data_uri(pixels: ByteArray, image_format: str) -> str:
    """Encode (H, W) or (H, W, C) uint8 `pixels` as a data URI. `image_format` is "jpeg" or "png"."""
    Image.fromarray(pixels).save(buffer := io.BytesIO(), image_format)
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def write_html(path: Path, template: Path, **values: Any) -> None:
    """Stream a Jinja `template` to `path`, with all `values` escaped."""
    import jinja2  # deferred, to keep it out of the start-up time of runs without a report

    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(template.parent), autoescape=True)
    with open_atomic(path) as file:
        for chunk in environment.get_template(template.name).generate(**values):
            file.write(chunk.encode(errors="backslashreplace"))
