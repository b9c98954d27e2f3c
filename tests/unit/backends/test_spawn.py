"""The environment of build commands."""

import pytest

from cubuild.backends.local import spawn


@pytest.mark.parametrize(
    ("order", "has_huge_pages"), [(None, True), ("-1\n", True), ("11\n", True), ("9\n", False)]
)
def test_huge_pages_are_used_unless_the_host_takes_them_back(
    tmp_path, monkeypatch, order, has_huge_pages
):
    if order:
        (tmp_path / "order").write_text(order)
    monkeypatch.setattr(spawn, "_PAGE_REPORTING_ORDER", tmp_path / "order")
    assert ("hugetlb" in spawn.with_tuned_malloc({})["GLIBC_TUNABLES"]) == has_huge_pages


def test_the_users_tunables_stay():
    assert spawn.with_tuned_malloc({"GLIBC_TUNABLES": "own"}) == {"GLIBC_TUNABLES": "own"}
