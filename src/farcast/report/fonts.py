"""Korean names must render on a machine that has no Korean font, so one comes with the install."""

import base64
import io
import re
from importlib.metadata import distribution
from pathlib import Path


def korean_font() -> Path:
    """NanumGothic, which the build puts beside the package."""
    return Path(str(distribution("farcast").locate_file("farcast_fonts/NanumGothic.ttf")))


def embedded(text: str) -> str | None:
    """The font, cut down to the Hangul in this text, in base 64. None if there is none."""
    if not (letters := "".join(set(re.findall("[\u1100-\u11ff\u3130-\u318f\uac00-\ud7a3]", text)))):
        return None
    from fontTools import subset

    options = subset.Options(hinting=False)
    options.drop_tables = [*options.drop_tables, "TSI0", "TSI1", "TSI2", "TSI3", "TSI5", "FFTM"]
    font, cutter = subset.load_font(korean_font(), options), subset.Subsetter(options)
    cutter.populate(text=letters)
    cutter.subset(font)
    font.save(content := io.BytesIO())
    font.close()
    return base64.b64encode(content.getvalue()).decode()
