"""The one list of layers, and what every layer owes to it."""

import contextlib
from collections import Counter

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run, Subject
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.spec import DEFAULTS
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.layer import Layer
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.layers import LAYERS


def test_every_layer_is_in_the_list_once():
    defined = [each.__name__ for each in Layer.__subclasses__() if ".plugins." in each.__module__]
    assert Counter(layer.name for layer in LAYERS) == Counter(set(defined))


def test_every_field_of_the_spec_has_one_layer_that_reads_it():
    assert sorted(name for layer in LAYERS for name in layer.variables) == sorted(DEFAULTS)


def test_a_change_notes_its_layer_even_if_the_layer_then_fails():
    run = Run(check_mode=True)
    run.change(Subject("Queue", "before"), None, {})
    with contextlib.suppress(Failure), run.in_layer("Nodes"):
        run.change(Subject("drain", "gpu-07"), ["a/pod"], None, disrupts=True)
        raise Failure("it is held")
    assert [(each.layer, each.verb, each.disrupts) for each in run.changes] == [
        ("", "create", False),
        ("Nodes", "delete", True),
    ]
