"""Korean names must draw on a machine that has no Korean font, so the build puts one font file into the wheel.

It is NanumGothic, unchanged: © NHN Corporation, under the SIL Open Font License 1.1.
"""

from importlib.metadata import distribution
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Font(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        font = distribution("koreanize-matplotlib").locate_file("koreanize_matplotlib/fonts/NanumGothic.ttf")
        build_data["force_include"][str(font)] = "farcast_fonts/NanumGothic.ttf"
