from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.infiniband.base.model import Member, Partition
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.infiniband.opensm.rules import Rules

members = st.dictionaries(st.integers(1, 6), st.builds(Member, st.sampled_from(["full", "limited"]), st.booleans()))
partitions = st.builds(
    Partition, st.integers(1, 3), members, st.booleans(), st.just({"mtu_limit": 4, "rate_limit": 2.5})
)
files = st.sampled_from(
    [
        "Default=0x7fff : ALL=full ;\n",
        "# c\nDefault : SELF=full, ALL=full ; a=1 : 0x9 ;b=0x8002:0x8=full # no end",
        "a=1 : 0x9 ;",
        "a=0x8001, defmember=full :\n 0x9,\n 0x8 ;\n\nb=1 : ALL ;\nc=0x50 : 0x7",
    ]
)


@given(files, st.lists(partitions, max_size=6), st.sampled_from(["full", "limited"]))
def test_edits_read_back_as_written_and_spare_the_rest(text, edits, default):
    rules = Rules(text, "the file").with_default(default)
    expected = dict(rules.partitions())
    for partition in edits:
        rules = rules.with_partitions({partition.pkey: partition})
        expected[partition.pkey] = partition
    assert rules.partitions() == {pkey: partition for pkey, partition in expected.items() if partition}
    assert rules.table(0x77)[0x7FFF].membership == default
    assert rules.table(0x77, is_manager=True)[0x7FFF].membership == "full"
