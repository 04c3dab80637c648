"""Turns what one autograd node did in backward into steps.

Each kernel and each saved tensor notes which of the node's inputs need it, so that the simulator
can leave out what only frozen weights would.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import count

from shardsim.tracing.probe import Node
from shardsim.tracing.rows import Row, Step


def backward_of(node: Node, saves: list[int], held: list[int]) -> Row:
    """`saves` numbers the node's saves. `held` are storages that it keeps by other means.

    Storages are numbered: the incoming gradients, the saves, then those that backward makes.
    """
    first_save = len(node.incoming)
    slots = {grad[0]: i for i, grad in reversed(list(enumerate(node.incoming))) if grad}
    slots |= {storage: first_save + len(saves) + i for i, storage in enumerate(held)}
    for event in node.events:
        if event.kind == "unpack" and event.number in saves:
            slots[event.writes[0]] = first_save + saves.index(event.number)

    everyone = {i for i, edge in enumerate(node.edges) if edge}
    users: defaultdict[int, set[int]] = defaultdict(set)
    for i, gradient in enumerate(node.outgoing):
        if gradient:
            users[gradient[0]].add(i)
    kernel_users = {}
    for event in reversed(node.events):
        if event.kind == "kernel":
            served = kernel_users[id(event)] = set().union(*(users[s] for s in event.writes))
            for storage in event.reads:
                users[storage] |= served

    def listed(inputs: set[int]) -> list[int]:
        return [] if inputs >= everyone else sorted(inputs)

    steps: list[Step] = []
    for slot in range(first_save, first_save + len(saves) + len(held)):
        readers = set().union(*(users[storage] for storage, at in slots.items() if at == slot))
        steps.append(("saved", *listed(readers)))
    new_slots = count(first_save + len(steps))
    made = set()
    for event in node.events:
        if event.kind == "kernel":
            results = []
            for storage, size in event.made:
                made.add(storage)
                slots[storage] = next(new_slots)
                results += [slots[storage], size]
            steps.append(
                ("kernel", *event.words, "|", *results, "|", *listed(kernel_users[id(event)]))
            )
        elif event.kind == "free" and event.number in made:
            steps.append(("free", slots[event.number]))
    for i, gradient in enumerate(node.outgoing):
        if gradient and i in everyone and gradient[0] in slots:
            steps.append(("give", i, slots[gradient[0]], int(gradient[1])))
    return Row("backwards", tuple(steps))
