import pytest

from wmgym.envs.common.tools.aliases import find_aliases, translate_arguments


@pytest.mark.parametrize(
    ("collection", "field"),
    [("orders", "order_id"), ("entries", "entryId"), ("addresses", "address_id"), ("statuses", "status_id")],
)
def test_a_made_up_id_is_translated_only_in_a_field_of_its_collection(collection, field):
    aliases = find_aliases('{"id": 3}', '{"id": 71}', collection)
    assert translate_arguments({field: 3, "user_id": 3}, aliases) == {field: 71, "user_id": 3}
