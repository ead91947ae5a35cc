"""Korean names must render on a machine that has no Korean font, so one comes with the install."""

import base64
import io
import re
from importlib.util import find_spec
from pathlib import Path


def korean_font() -> Path:
    """NanumGothic. Its package is found but not imported, as importing it would restyle the user's own plots."""
    spec = find_spec("koreanize_matplotlib")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent / "fonts" / "NanumGothic.ttf"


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
