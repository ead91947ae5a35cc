"""The fields that a model file of an earlier format lacks."""

from typing import Any

FORMAT = 3


def upgraded(kind: str, fields: dict[str, Any], version: int) -> dict[str, Any]:
    """A saved class's fields as the present format has them. A new field with a default needs no entry here."""
    if version < 2 and kind == "Informer":
        fields = fields | {"patch": 1}
    if version < 3 and kind == "Trained":  # until then, the stored history always ended where training did
        fields = fields | {"trained_until": fields["recent"].starts + fields["recent"].ends - 1}
    return fields
