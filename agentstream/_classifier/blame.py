"""What a refused request was refused for. An outage, a quota or a bad key blames no part of it."""

from typing import Literal, cast

from .._base.errors import Failure
from .codes import UNCLASSIFIED
from .evidence import attribute, gather, related
from .policy import ErrorPolicy

Blame = Literal["image", "file", "reasoning", "size", "wording", "history", "request"]
"""`history` is some part of the messages. With `request`, the provider has not even said that."""

_MAX_EXAMINED = 8
# With 200 the refusal came inside the stream, and with 404 no model of that name takes images.
_ABOUT_CONTENT = (200, 400, 404, 413, 415, 422)
_BY_CODE: dict[str, Blame] = {"invalid_image": "image", "context_length_exceeded": "size"}


def blame_for(failure: Failure, policy: ErrorPolicy) -> Blame | None:
    if failure.code not in (UNCLASSIFIED, "content_filtered", "model_not_found"):
        return _BY_CODE.get(failure.code)
    # Imported on the first failure, as the table of refusals is.
    from .matching import first_of
    from .rules import REFUSED_REQUEST, REFUSED_SUBJECTS

    errors: list[object] = [failure.detail or ""]
    if failure.error is not None:
        errors = [*related(failure.error)[:_MAX_EXAMINED]]
    statuses = (attribute(error, "status_code") for error in errors)
    status = next((each for each in statuses if isinstance(each, int)), 400)
    if status not in _ABOUT_CONTENT:
        return None
    evidence = [gather(error, policy.text_limit // len(errors)) for error in errors]
    subject = first_of(REFUSED_SUBJECTS, evidence)
    is_image = subject is not None and subject.code == "image"
    if failure.code == "model_not_found" or status == 404:
        return "image" if is_image else None
    if failure.code == "content_filtered" and is_image:
        return "image"
    if first_of(REFUSED_REQUEST, evidence) is None:
        return None
    if failure.code == "content_filtered":
        return "wording"
    if subject is None:
        return "request"
    return None if subject.code == "settings" else cast(Blame, subject.code)
