"""Internal: the operator's own labels for a tenant, such as a cost centre, which its usage is reported with."""

from __future__ import annotations

from dataclasses import replace

from .._core.errors import Failure
from .._core.input import is_blank, mapping, text
from .._core.names import check_label_key
from .._state.claim import Claim, Claims
from .job import Onboarding
from .layer import Layer

# They are part of the claim, so that the ledger's history has them, and all claims share one object.
_MOST_CHARACTERS = 1000


def _labels(what: str, value: object) -> dict[str, str]:
    labels = {
        check_label_key(what, text(f"a key of {what}", key)): text(f"{what}.{key}", each)
        for key, each in mapping(what, value, as_written=True).items()
        if not is_blank(each)
    }
    for key in (key for key, each in labels.items() if not each.isprintable()):
        raise Failure(f"{what}.{key} has a line break or a control character", "write it as one line of plain text.")
    if sum(len(key + each) for key, each in labels.items()) > _MOST_CHARACTERS:
        raise Failure(f"{what} has over {_MOST_CHARACTERS} characters", "keep only what a bill needs.")
    return labels


class Labels(Layer):
    variables = {"labels": _labels}

    def claim(self, job: Onboarding, wanted: Claim, claims: Claims) -> Claim:
        return replace(wanted, labels=job.spec.labels)
