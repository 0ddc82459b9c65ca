"""Internal: read teams, quotas and members as people declare them. Each reader accepts its own result again."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ..._core.data import Object
from ..._core.errors import Failure, suggestion
from ..._core.input import Reader, is_blank, list_of, mapping, text
from ..._core.names import check_dns_label
from ..kai.shares import UNLIMITED, amount, exceeds, weight
from .access import SUBJECTS

MOST_TEAMS = 200
MOST_MEMBERS = 2000
_LONGEST_TEXT = 250


def read_teams(what: str, value: object) -> list[Object]:
    entries = list_of(mapping)(what, value)
    if len(entries) > MOST_TEAMS:
        raise Failure(f"{what} has {len(entries)} teams", f"declare at most {MOST_TEAMS}.")
    teams = [_team(f"{what}[{index}]", entry) for index, entry in enumerate(entries)]
    if sum(len(team.get("members", ())) for team in teams) > MOST_MEMBERS:
        raise Failure(f"{what} has over {MOST_MEMBERS} members in all", "name groups rather than users.")
    for key in ("name", "namespace"):
        for repeated, count in Counter(team[key] for team in teams if key in team).items():
            if count > 1:
                raise Failure(f"{what} has {count} teams with the {key} {repeated}", "give each its own.")
    return teams


def read_share(what: str, given: Mapping[str, object]) -> dict[str, float]:
    """Convert those of gpus, gpu_limit and gpu_weight that have a value to Run:ai's numbers."""
    readers: dict[str, Reader] = {"gpus": _gpus, "gpu_limit": _gpu_limit, "gpu_weight": weight}
    share = {key: read(what + key, given[key]) for key, read in readers.items() if not is_blank(given.get(key))}
    if exceeds(share.get("gpus", 0), share.get("gpu_limit", UNLIMITED)):
        raise Failure(
            f"{what}gpus ({share['gpus']}) is above {what}gpu_limit ({share['gpu_limit']})",
            "lower one or raise the other.",
        )
    return share


def read_member(what: str, value: object) -> Object:
    member = _fields(what, value, dict.fromkeys((*SUBJECTS, "role"), read_line))
    if len(member.keys() & SUBJECTS.keys()) != 1 or "role" not in member:
        raise Failure(
            f"{what} needs a role and exactly one of user, group and service_account, "
            "as in {group: nlp, role: L2 researcher}."
        )
    return member


def read_name(what: str, value: object) -> str:
    return check_dns_label(what, text(what, value))


def read_line(what: str, value: object) -> str:
    line = text(what, value)
    if len(line) > _LONGEST_TEXT or not line.isprintable():
        raise Failure(f"{what} must be one line of at most {_LONGEST_TEXT} characters", "shorten it.")
    return line


def _team(what: str, value: object) -> Object:
    readers: dict[str, Reader] = {
        **dict.fromkeys(("name", "department", "node_pool", "namespace"), read_name),
        **dict.fromkeys(("gpus", "gpu_limit", "gpu_weight"), lambda _what, number: number),
        "description": read_line,
        "members": list_of(read_member),
    }
    team = _fields(what, value, readers)
    if "name" not in team:
        raise Failure(f"{what} has no name", "give it one, as in {name: nlp, gpus: 4}.")
    team.update(read_share(f"{what}.", team))
    return {key: item for key, item in team.items() if (key, item) != ("gpu_limit", UNLIMITED)}


def _fields(what: str, value: object, readers: Mapping[str, Reader]) -> Object:
    given = mapping(what, value)
    for key in given.keys() - readers.keys():
        raise Failure(f"{what} has no key {key}.", suggestion(str(key), readers))
    return {key: read(f"{what}.{key}", given[key]) for key, read in readers.items() if not is_blank(given.get(key))}


def _gpus(what: str, value: object) -> float:
    return amount(what, "gpu", value, may_be_unlimited=False)


def _gpu_limit(what: str, value: object) -> float:
    # The modules return -1, as Run:ai does.
    return UNLIMITED if str(value).strip() == str(UNLIMITED) else amount(what, "gpu", value)
