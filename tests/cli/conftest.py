from pathlib import Path

import pytest
from PIL import ExifTags, Image


@pytest.fixture
def write_photo(cli, sample):
    """Writes a sample scene at half size. Another `variant` of a scene is an unrelated photo."""

    def write(path, scene="object", variant=0, capture_time=None):
        image = Image.fromarray(sample(scene).image).reduce(2)
        exif = Image.Exif()
        if capture_time:
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = capture_time
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        (image.transpose(variant - 1) if variant else image).save(path, exif=exif)
        return Path(path)

    return write
