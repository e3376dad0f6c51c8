"""What has been settled about one file. Its tasks and its updates must all agree on it."""

from typing import Any, TypeVar

from streamppm_connectors.errors import NeedsOption

Learned = dict[str, Any]  # by subject, in JSON's types
Fact = TypeVar("Fact")


def settle(learned: Learned, subject: str, fact: Fact, place: str, options: str) -> Fact:
    """Refuses a fact that the file's first rows contradicted when there were fewer of them."""
    if (before := learned.setdefault(subject, fact)) != fact:
        raise NeedsOption(
            f"{place} has grown, and now reads differently: its {subject} would be {fact}, where "
            f"the rows already counted had {before}",
            f"If those were read rightly, give {options} to say so. If not, build a new state",
        )
    return fact
