import pytest

from wmgym.core.files import atomic_write


@pytest.mark.parametrize("keep_partial", [False, True])
def test_a_failed_write_leaves_the_old_file(tmp_path, keep_partial):
    path = tmp_path / "file"
    with atomic_write(path) as partial:
        partial.write_text("old")
        assert not path.exists()
    with pytest.raises(OSError, match="disk full"), atomic_write(path, keep_partial=keep_partial) as partial:
        partial.write_text("half")
        raise OSError("disk full")
    assert path.read_text() == "old" and partial.exists() == keep_partial
