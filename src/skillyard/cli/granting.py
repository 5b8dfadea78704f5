"""Asks the person about each host and variable that a pack needs, and saves what they grant."""

from pathlib import Path

from skillyard.cli import output, questions
from skillyard.loaders.installing.saved_grants import save_grants, saved_grants
from skillyard.loaders.needs.clues import is_key
from skillyard.loaders.needs.status import NeedStatus
from skillyard.skills.hosts import parse_host


def ask_for_grants(pack: str, folder: Path, needs: list[NeedStatus]) -> None:
    """Each answer is saved at once, so Ctrl-C ends the questions and keeps the answers so far."""
    grants = saved_grants(folder)
    who = f"{pack}, from {grants.source}," if grants.source else pack
    hosts = [need.name for need in needs if need.kind == "host" and not need.optional]
    for need in needs:
        if need.met or need.name in (*grants.keys, *grants.variables):
            continue
        if need.name in hosts and questions.agrees(f"Let {who} reach {need.name}?"):
            grants.hosts.append(need.name)
        elif need.kind != "variable":
            continue
        elif is_key(need.name) and (host := _ask_for_keys_host(who, need.name, hosts)):
            grants.keys[need.name] = host
        elif not (is_key(need.name) or need.optional) and questions.agrees(
            f"Let {who} read the real value of your {need.name}?"
        ):
            grants.variables.append(need.name)
        else:
            continue
        save_grants(folder, grants)


def _ask_for_keys_host(who: str, key: str, hosts: list[str]) -> str:
    """The pack gets a stand-in, and only that host ever gets the real value."""
    likely = [host for host in hosts if key.partition("_")[0].lower() in host] or hosts
    if len(likely) == 1:
        question = f"Let {who} use your {key}, only in requests to {likely[0]}?"
        return likely[0] if questions.agrees(question) else ""
    known = f" Its files name {', '.join(hosts)}." if hosts else ""
    while answer := questions.ask(
        f"To let {who} use your {key}, type the one host that may get it.{known} [none]"
    ):
        if answer.lower() in ("n", "no", "none"):
            break
        try:
            if "." in answer or ":" in answer or answer == "localhost":
                return str(parse_host(answer))
            output.note("Type a host, such as api.example.com, or press Enter to grant nothing.")
        except ValueError as error:
            output.note(str(error))
    return ""
