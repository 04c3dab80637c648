"""Puts a probe's autograd nodes among its forward events, each just after its last save."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass

from shardsim.tracing.backward import backward_of
from shardsim.tracing.probe import Probe
from shardsim.tracing.recorder import Event
from shardsim.tracing.rows import ABSENT


@dataclass
class Saves:
    of_node: dict[int, list[int]]  # A save's number is its place among the forward events.
    held_until: dict[int, int]  # For storages that nodes out of the loss's reach save.


def assign_saves(probe: Probe) -> Saves:
    readers = {
        event.number: number
        for number, node in probe.nodes.items()
        for event in node.events
        if event.kind == "unpack"
    }
    released = {e.number: at for at, e in enumerate(probe.forward) if e.kind == "release"}
    saves = Saves(defaultdict(list), defaultdict(int))
    for at, event in enumerate(probe.forward):
        if event.kind != "save":
            continue
        owner = readers.get(at, event.node)
        if owner in probe.nodes:
            saves.of_node[owner].append(at)
        else:
            storage, end = event.reads[0], released.get(at, len(probe.forward))
            saves.held_until[storage] = max(saves.held_until[storage], end)
    return saves


def schedule(probe: Probe) -> list[Event]:
    """The forward events with `node` events among them, and each free after its storage's saves."""
    forward, saves = probe.forward, assign_saves(probe)
    newest = [event.node for event in forward]
    made = {storage for event in forward if event.kind == "kernel" for storage, _ in event.made}
    made |= {event.writes[0] for event in forward if event.kind == "linear"}
    linears = {edge[0] for e in forward if e.kind == "linear" and (edge := e.edges[1])}

    before: defaultdict[int, list[Event]] = defaultdict(list)
    at = 0
    for number in sorted(probe.nodes.keys() - linears):
        node, own = probe.nodes[number], saves.of_node[number]
        at = max(at, own[-1] if own else bisect_left(newest, number))
        held = sorted({s for event in node.events for s in event.reads if s in made})
        storages = [forward[save].reads[0] for save in own] + held
        for storage in storages:
            saves.held_until[storage] = max(saves.held_until[storage], at)
        words = (backward_of(node, own, held), [grad and grad[1:] for grad in node.incoming])
        before[at].append(Event("node", number, reads=storages, edges=node.edges, words=words))

    events: list[Event] = []
    frees: defaultdict[int, list[Event]] = defaultdict(list)
    for at, event in enumerate(forward):
        events += before[at]
        if event.kind == "free":
            frees[max(at, saves.held_until.get(event.number, ABSENT))].append(event)
        elif event.kind not in ("save", "release", "view", "unpack"):
            events.append(event)
        events += frees.pop(at, [])
    return events
